{% if play != "bdt" or model.views %}
static const int entrants[] = {{ referee.entrants|braces }};
{% endif %}
{% if referee.family.is_pairwise %}

static long pair_of(long a, long b)
{
    long i = a < b ? a : b, j = a < b ? b : a;
    return i * (2 * N_CLASSES - i - 1) / 2 + j - i - 1;
}

static int beats(const double *scores, int a, int b)
{
    return (scores[pair_of(a, b)] > 0) == (a < b);
}
{% endif %}
{% if play in ("max_wins", "vcf", "radag") %}

static int count_votes(const double *scores, int label)
{
    int votes = 0;
    for (int k = 0; k < N_ENTRANTS; k++)
        votes += entrants[k] != label && beats(scores, label, entrants[k]);
    return votes;
}
{% endif %}
{% if referee.children|length %}

/* Each node's two children: a later node, or -1 - class. */
static const int children[] = {{ referee.children|braces }};
{% if model.views %}

/* Add up, along each class's path, the logarithms of the sides' probabilities. */
static void couple(const double *scores, const double *sigmoids, double *logits)
{
    double so_far[N_DUELS] = {0};
    for (int node = 0; node < N_DUELS; node++) {
        double against = sigmoids[2 * node] * scores[node] + sigmoids[2 * node + 1];
        for (int side = 0; side < 2; side++, against = -against) {
            int child = children[2 * node + side];
            double value = so_far[node] - fmax(against, 0) - log1p(exp(-fabs(against)));
            *(child < 0 ? &logits[-1 - child] : &so_far[child]) = value;
        }
    }
}
{% endif %}
{% endif %}
{% for view in model.views %}

/* Each duel's A and B: its first side has the probability 1 / (1 + exp(A * score + B)). */
static const double sigmoids_{{ loop.index }}[] = {{ view.sigmoids|braces }};
{% endfor %}

{% if play == "max_wins" %}
/* Vote. A tie goes to the {{ "larger sum of scores" if referee.break_ties else "first class" }}. */
static int decide(const double *scores)
{
    int best = entrants[0], most = -1;
    double largest = 0;
    for (int k = 0; k < N_ENTRANTS; k++) {
        int label = entrants[k], votes = count_votes(scores, label);
        double sum = 0;
{% if referee.break_ties %}
        for (int other = 0; other < N_ENTRANTS; other++)
            if (other != k)
                sum += (label < entrants[other] ? 1 : -1) * scores[pair_of(label, entrants[other])];
{% endif %}
        if (votes > most || (votes == most && sum > largest))
            best = label, most = votes, largest = sum;
    }
    return best;
}
{% elif play == "ddag" %}
/* Play the first in the list against the last, and drop the loser. */
static int decide(const double *scores)
{
    int first = 0;
    for (int gap = N_ENTRANTS - 1; gap > 0; gap--)
        first += !beats(scores, entrants[first], entrants[first + gap]);
    return entrants[first];
}
{% elif play == "adag" %}
/* Fold the list in half each round. The middle class has a bye. */
static int decide(const double *scores)
{
    int live[N_ENTRANTS];
    for (int k = 0; k < N_ENTRANTS; k++)
        live[k] = entrants[k];
    for (int size = N_ENTRANTS; size > 1; size -= size / 2)
        for (int k = 0; k < size / 2; k++)
            if (!beats(scores, live[k], live[size - 1 - k]))
                live[k] = live[size - 1 - k];
    return live[0];
}
{% elif play in ("se", "we", "vcf") %}
/* The pairs, the most reliable first. */
static const short order[] = {{ referee.rules.order|braces }};

/* Play each pair of which {{ "both classes are" if play == "se" else "either class is" }} live, and eliminate its loser. */
static int decide(const double *scores)
{
    int is_live[N_CLASSES] = {0}, n_live = 0, label = 0;
{% if play == "vcf" %}
    int votes[N_ENTRANTS], top = 0;
    for (int k = 0; k < N_ENTRANTS; k++) {
        votes[k] = count_votes(scores, entrants[k]);
        top = votes[k] > top ? votes[k] : top;
    }
    for (int k = 0; k < N_ENTRANTS; k++) /* Only the classes near the top vote are live. */
        n_live += is_live[entrants[k]] = 100.0 * (top - votes[k]) <= {{ referee.threshold }} * top;
{% else %}
    for (int k = 0; k < N_ENTRANTS; k++)
        n_live += is_live[entrants[k]] = 1;
{% endif %}
    for (long k = 0; k < {{ referee.rules.order|length }} && n_live > 1; k++) {
        int a = order[2 * k], b = order[2 * k + 1], loser = beats(scores, a, b) ? b : a;
        if (is_live[a] {{ "&&" if play == "se" else "||" }} is_live[b]) {
            n_live -= is_live[loser];
            is_live[loser] = 0;
        }
    }
    while (!is_live[label])
        label++;
    return label;
}
{% elif play == "radag" %}
/* Each pair's estimated error, times 2 ** 40. */
static const long long costs[] = {{ costs|braces }};

{% include "matching.c" %}

/* Each round, play the disjoint pairs with the least total error. */
static int decide(const double *scores)
{
    Matching matching;
    int live[N_ENTRANTS], n_live = N_ENTRANTS;
    for (int k = 0; k < N_ENTRANTS; k++)
        if (count_votes(scores, live[k] = entrants[k]) == N_ENTRANTS - 1)
            return live[k]; /* It would win every round. */
    while (n_live > 1) {
        int survivors[N_ENTRANTS], n_left = 0;
        pair_off(&matching, live, n_live);
        for (int k = 0; k < n_live; k++)
            if (matching.mate[k] == NONE || beats(scores, live[k], live[matching.mate[k]]))
                survivors[n_left++] = live[k];
        for (n_live = 0; n_live < n_left; n_live++)
            live[n_live] = survivors[n_live];
    }
    return live[0];
}
{% elif play == "bdt" %}
/* Follow the signs down to a class. */
static int decide(const double *scores)
{
    int node = 0;
    while (node >= 0)
        node = children[2 * node + !(scores[node] > 0)];
    return -1 - node;
}
{% elif play in ("ovr", "apbdt") %}
{% if play == "apbdt" %}
static const double node_sigmoids[] = {{ referee.sigmoids|braces }};

{% endif %}
/* Take the class with the largest {{ "score" if play == "ovr" else "probability" }}. */
static int decide(const double *scores)
{
    int best = entrants[0];
{% if play == "ovr" %}
    const double *grades = scores;
{% else %}
    double grades[N_CLASSES] = {0};
    couple(scores, node_sigmoids, grades);
{% endif %}
    for (int k = 1; k < N_ENTRANTS; k++)
        if (grades[entrants[k]] > grades[best])
            best = entrants[k];
    return best;
}
{% else %}
#error "This strategy needs a branch in strategies.c."
{% endif %}
