/* A feature is (input - centre) * factor - shift. */
static const double centre[] = {{ model.inputs.centre|braces }};
static const double factor[] = {{ model.inputs.factor|braces }};
static const double shift[] = {{ model.shift|braces }};
{% if model.inputs.fill is not none %}
static const double fill[] = {{ model.inputs.fill|braces }};
{% endif %}
static const {{ stored }} vectors[] = {{ vectors|braces }};

/* Vector v adds to planes[k], times coefficients[k], for k from starts[v] up to starts[v + 1]. */
static const long starts[] = {{ by_vector.indptr|braces }};
static const {{ "unsigned short" if model.biases|length < 65536 else "long" }} planes[] = {{ by_vector.indices|braces }};
static const {{ stored }} coefficients[] = {{ coefficients|braces }};
static const double biases[] = {{ model.biases|braces }};
{% if model.scales|length %}
static const double scales[] = {{ model.scales|braces }};
{% endif %}

static double kernel(const double *features, const {{ stored }} *vector)
{
    double sum = 0;
    for (long k = 0; k < N_INPUTS; k++)
{% if kernel == "rbf" %}
        sum += (features[k] - vector[k]) * (features[k] - vector[k]);
    return exp(-{{ model.kernel.gamma }} * sum);
{% else %}
        sum += features[k] * vector[k];
{% if kernel == "linear" %}
    return sum;
{% elif kernel == "poly" %}
    return pow({{ model.kernel.gamma }} * sum + {{ model.kernel.coef0 }}, {{ model.kernel.degree }});
{% else %}
    return tanh({{ model.kernel.gamma }} * sum + {{ model.kernel.coef0 }});
{% endif %}
{% endif %}
}

/* Write each duel's score, which is positive for its first side. Give 0 for a bad row. */
static int score_duels(const {{ real }} *row, double *scores)
{
    double features[N_INPUTS];
    for (long k = 0; k < N_INPUTS; k++) {
        double value = {{ "isnan(row[k]) ? fill[k] : " if model.inputs.fill is not none else "" }}row[k];
        if (!isfinite(value))
            return 0;
        features[k] = (value - centre[k]) * factor[k] - shift[k];
    }
    for (long plane = 0; plane < N_PLANES; plane++)
        scores[plane] = biases[plane];
    for (long v = 0; v < N_VECTORS; v++) {
        double value = kernel(features, vectors + v * N_INPUTS);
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
