{% if referee.family.is_pairwise %}
/* log p(i) = -log(1 + the sum of the other classes' odds against i) */
static void couple(const double *scores, const double *sigmoids, double *logits)
{
    for (int k = 0; k < N_ENTRANTS; k++) {
        double odds = 0;
        for (int other = 0; other < N_ENTRANTS; other++)
            if (other != k) {
                long duel = pair_of(entrants[k], entrants[other]);
                double against = sigmoids[2 * duel] * scores[duel] + sigmoids[2 * duel + 1];
                against = entrants[k] < entrants[other] ? against : -against;
                odds += exp(fmin(against, 200));
            }
        logits[entrants[k]] = -log1p(odds);
    }
}

{% elif not referee.children|length %}
static void couple(const double *scores, const double *sigmoids, double *logits)
{
    for (int label = 0; label < N_CLASSES; label++)
        logits[label] = -(sigmoids[2 * label] * scores[label] + sigmoids[2 * label + 1]);
}

{% endif %}
/* Write each class's probability, which is 0 for one that cannot win. */
static void share_out(const double *scores, double *shares)
{
    double logits[N_CLASSES] = {0}, blended[N_CLASSES] = {0}, top = -HUGE_VAL, total = 0;
{% for view in model.views %}
    couple(scores, sigmoids_{{ loop.index }}, logits);
    for (int label = 0; label < N_CLASSES; label++)
        blended[label] += {{ view.weight }} * logits[label];
{% endfor %}
    for (int label = 0; label < N_CLASSES; label++)
        shares[label] = 0;
    for (int k = 0; k < N_ENTRANTS; k++)
        top = fmax(top, blended[entrants[k]]);
    for (int k = 0; k < N_ENTRANTS; k++)
        total += shares[entrants[k]] = exp(blended[entrants[k]] - top);
    for (int k = 0; k < N_ENTRANTS; k++)
        shares[entrants[k]] /= total;
}

{% if model.follows_winner %}
/* Pool the winner with the classes that are as probable or more, and leave it just ahead. */
static void keep_ahead(double *shares, int winner)
{
    const double lead = 1e-6, least = shares[winner] * (1 - lead);
    double pooled = 0;
    int n_pooled = 0;
    for (int k = 0; k < N_ENTRANTS; k++)
        if (shares[entrants[k]] >= least)
            pooled += shares[entrants[k]], n_pooled++;
    for (int k = 0; k < N_ENTRANTS; k++)
        if (shares[entrants[k]] >= least)
            shares[entrants[k]] = pooled / n_pooled * (1 - lead);
    shares[winner] += pooled * lead;
}

{% endif %}
{% if model.costs is not none %}
/* The answer is the class with the largest cost times probability. */
static const double class_costs[] = {{ model.costs|braces }};

{% endif %}
int {{ name }}_predict_proba(const {{ real }} *row, {{ real }} *probabilities)
{
    double scores[N_PLANES], shares[N_CLASSES];
    int winner;
    if (!score_duels(row, scores))
        return -1;
    share_out(scores, shares);
    winner = decide(scores);
{% if model.follows_winner %}
    keep_ahead(shares, winner);
{% endif %}
{% if model.costs is not none %}
    winner = 0;
    for (int label = 1; label < N_CLASSES; label++)
        if (class_costs[label] * shares[label] > class_costs[winner] * shares[winner])
            winner = label;
{% endif %}
    for (int label = 0; label < N_CLASSES; label++)
        probabilities[label] = ({{ real }})shares[label];
    return winner;
}
