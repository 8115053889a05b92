/* A support vector classifier, exported by duelsvm: {{ classes|length }} classes, {{ model.n_vectors }} vectors,
 * the {{ kernel }} kernel and the strategy {{ referee.strategy }}.
 *
 * Link with -lm. Threads may call it at once, and a call takes about {{ stack }} KiB of stack.
 */
#include <math.h>

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This model must be able to tell NaN from a number. Compile it without -Ofast or -ffast-math."
#endif

extern const int {{ name }}_n_inputs, {{ name }}_n_classes;
/* A row's values, in order. "column = text" is 1 where the column holds that text, and else 0. */
extern const char *const {{ name }}_inputs[];
extern const char *const {{ name }}_classes[];

/* Give the index of a row's class, or -1 if a value is not finite.
{% if fills_gaps %}
 * NAN stands for a gap, and is filled as in training.
{% endif %}
 */
int {{ name }}_predict(const {{ real }} *row);
{% if model.views %}
/* Do the same, and write each class's probability. */
int {{ name }}_predict_proba(const {{ real }} *row, {{ real }} *probabilities);
{% endif %}

enum {
    N_INPUTS = {{ inputs|length }},
    N_FEATURES = {{ model.sources|length }},
    N_CLASSES = {{ classes|length }},
    N_ENTRANTS = {{ referee.entrants|length }}, /* the classes that can win */
    N_VECTORS = {{ model.n_vectors }},
    N_DUELS = {{ referee.n_duels }},
    N_PLANES = {{ model.biases|length }}
};

const int {{ name }}_n_inputs = N_INPUTS, {{ name }}_n_classes = N_CLASSES;
const char *const {{ name }}_inputs[] = {
{% for text in inputs %}
    {{ text|quoted }},
{% endfor %}
};
const char *const {{ name }}_classes[] = {
{% for text in classes %}
    {{ text|quoted }},
{% endfor %}
};

{% include "scores.c" %}

{% include "strategies.c" %}

int {{ name }}_predict(const {{ real }} *row)
{
{% if model.costs is none %}
    double scores[N_PLANES];
    return score_duels(row, scores) ? decide(scores) : -1;
{% else %}
    {{ real }} probabilities[N_CLASSES];
    return {{ name }}_predict_proba(row, probabilities);
{% endif %}
}
{% if model.views %}

{% include "probabilities.c" %}
{% endif %}
