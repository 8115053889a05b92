/* What turns the inputs into features. The vectors have the shift taken off already. */
{% for array, values in step_arrays.items() %}
static const double {{ array }}[] = {{ values|braces }};
{% endfor %}
{% set source = "sources[k]" if model.sources|length > inputs|length else "k" %}
{% if source != "k" %}
static const long sources[] = {{ model.sources|braces }};
{% endif %}
{% for helper in helpers %}

{{ helper }}
{% endfor %}
static const double shift[] = {{ model.shift|braces }};

static const {{ stored }} vectors[] = {{ vectors|braces }};
{% if places is not none %}
/* The vectors are sparse. Each has so many values, and these are their features. */
enum { N_ENTRIES = {{ places.shape[1] }} };
static const long places[] = {{ places|braces }};
{% endif %}

/* Vector v adds to planes[k], times coefficients[k], for k from starts[v] up to starts[v + 1]. */
static const long starts[] = {{ by_vector.indptr|braces }};
static const {{ "unsigned short" if model.biases|length < 65536 else "long" }} planes[] = {{ by_vector.indices|braces }};
static const {{ stored }} coefficients[] = {{ coefficients|braces }};
static const double biases[] = {{ model.biases|braces }};
{% if model.scales|length %}
static const double scales[] = {{ model.scales|braces }};
{% endif %}

static double term(double x, double z)
{
    return {{ term }};
}

{% if places is none %}
static double kernel(const double *features, long v)
{
    const {{ stored }} *vector = vectors + v * N_FEATURES;
    double sum = 0;
    for (long k = 0; k < N_FEATURES; k++)
        sum += term(features[k], vector[k]);
    return {{ kernel_value }};
}
{% else %}
/* The sum starts as that of the features with a vector of zeros. */
static double kernel(const double *features, long v, double sum)
{
    for (long k = v * N_ENTRIES; k < (v + 1) * N_ENTRIES; k++)
        sum += term(features[places[k]], vectors[k]) - term(features[places[k]], 0);
    return {{ kernel_value }};
}
{% endif %}

/* Write each duel's score, which is positive for its first side. Give 0 for a bad row. */
static int score_duels(const {{ real }} *row, double *scores)
{
    double features[N_FEATURES];
    for (long k = 0; k < N_FEATURES; k++) {
        const double input = row[{{ source }}];
        double value = input;
{% for expression in operations %}
        value = {{ expression }};
{% endfor %}
        if (isinf(input) || !isfinite(value))
            return 0;
        features[k] = value - shift[k];
    }
{% if places is not none %}
    double with_zeros = 0;
    for (long k = 0; k < N_FEATURES; k++)
        with_zeros += term(features[k], 0);
{% endif %}
    for (long plane = 0; plane < N_PLANES; plane++)
        scores[plane] = biases[plane];
    for (long v = 0; v < N_VECTORS; v++) {
        double value = kernel(features, v{{ "" if places is none else ", with_zeros" }});
        for (long k = starts[v]; k < starts[v + 1]; k++)
            scores[planes[k]] += coefficients[k] * value;
    }
{% if model.scales|length %}
    /* A duel has two planes, and the side with the nearer one wins. */
    for (long duel = 0; duel < N_DUELS; duel++)
        scores[duel] = fabs(scores[2 * duel + 1]) * scales[2 * duel + 1]
                       - fabs(scores[2 * duel]) * scales[2 * duel];
{% endif %}
    return 1;
}
