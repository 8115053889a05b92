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
int {{ name }}_predict_proba(const {{ real }} *row, {{ real }} *probabilities)
{
    const double lead = 1e-6;
    double scores[N_PLANES], logits[N_CLASSES] = {0}, shares[N_CLASSES] = {0};
    double top = -HUGE_VAL, total = 0, pooled = 0, least;
    int winner, n_pooled = 0;
    if (!score_duels(row, scores))
        return -1;
    winner = decide(scores);
{% for view in model.views %}
    couple(scores, sigmoids_{{ loop.index }}, logits);
    for (int label = 0; label < N_CLASSES; label++)
        shares[label] += {{ view.weight }} * logits[label];
{% endfor %}
    for (int k = 0; k < N_ENTRANTS; k++)
        top = fmax(top, shares[entrants[k]]);
    for (int k = 0; k < N_ENTRANTS; k++)
        total += shares[entrants[k]] = exp(shares[entrants[k]] - top);

    /* Pool the winner with the classes that are as probable or more, and leave it just ahead. */
    least = shares[winner] * (1 - lead);
    for (int k = 0; k < N_ENTRANTS; k++)
        if (shares[entrants[k]] >= least)
            pooled += shares[entrants[k]], n_pooled++;
    for (int label = 0; label < N_CLASSES; label++)
        probabilities[label] = 0;
    for (int k = 0; k < N_ENTRANTS; k++) {
        int label = entrants[k];
        double share = shares[label] >= least ? pooled / n_pooled * (1 - lead) : shares[label];
        probabilities[label] = ({{ real }})((share + (label == winner) * pooled * lead) / total);
    }
    return winner;
}
