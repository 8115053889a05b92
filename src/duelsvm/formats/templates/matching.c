/* Pairing classes off at the least total cost, by Edmonds' blossoms: see Galil, "Efficient
 * Algorithms for Finding Maximum Matching in Graphs". Many pairs cost the same, so the order in
 * which edges are tried settles the result. It is the order that duelsvm's own matching has.
 *
 * The nodes below n are the live classes. The others are blossoms: odd rings of nodes.
 */
enum { NONE = -1, FREE = 0, OUTER = 1, INNER = 2, N_NODES = 2 * N_ENTRANTS };

typedef struct { short from, to; } Edge;

typedef struct {
    int parent, base, first;  /* the blossom around it; its unmatched class; the child with that */
    int neighbour[2];         /* in the parent's ring: ahead, and behind */
    Edge to_neighbour[2];
    int side, n_near;
    Edge entry, tightest;     /* by which the search reached it; its edge of least slack */
    long long dual;
} Node;

typedef struct {
    const int *live;
    int n, n_waiting, n_spare;
    long long ceiling;
    int mate[N_ENTRANTS], top[N_ENTRANTS], waiting[N_NODES], spare[N_ENTRANTS];
    Node node[N_NODES];
    Edge near[N_ENTRANTS][N_ENTRANTS]; /* a blossom's tightest edge to each other outer node */
} Matching;

static Edge edge(int from, int to)
{
    Edge made = {(short)from, (short)to};
    return made;
}

static long long slack(const Matching *m, Edge e)
{
    long long gain = m->ceiling - costs[pair_of(m->live[e.from], m->live[e.to])];
    return m->node[e.from].dual + m->node[e.to].dual - 2 * gain;
}

static void keep_tighter(const Matching *m, Edge *kept, Edge e)
{
    if (kept->from == NONE || slack(m, e) < slack(m, *kept))
        *kept = e;
}

/* Give a node's first class, or the one after `last`; NONE after them all. */
static int next_class(const Matching *m, int node, int last)
{
    int at = node;
    if (last != NONE) {
        for (at = last; at != node; at = m->node[at].parent)
            if (m->node[at].neighbour[0] != m->node[m->node[at].parent].first)
                break;
        if (at == node)
            return NONE;
        at = m->node[at].neighbour[0];
    }
    while (at >= m->n)
        at = m->node[at].first;
    return at;
}

#define FOR_CLASSES(v, m, b) \
    for (int v = next_class(m, b, NONE); v != NONE; v = next_class(m, b, v))

/* Add the far end of an edge to the search. An inner node brings its mate along. */
static void reach(Matching *m, Edge e, int side)
{
    Node *own = &m->node[e.to], *whole = &m->node[m->top[e.to]];
    own->side = whole->side = side;
    own->entry = whole->entry = e;
    own->tightest = whole->tightest = edge(NONE, NONE);
    if (side == INNER)
        reach(m, edge(whole->base, m->mate[whole->base]), OUTER);
    else
        FOR_CLASSES(v, m, m->top[e.to])
            m->waiting[m->n_waiting++] = v;
}

static int towards_root(const Matching *m, int b)
{
    return m->node[b].entry.from == NONE ? NONE : m->top[m->node[b].entry.from];
}

/* Find where two nodes' paths to their roots meet, if they do. */
static int meeting(const Matching *m, int a, int b)
{
    char is_passed[N_NODES] = {0};
    for (; a != NONE; a = towards_root(m, a))
        is_passed[a] = 1;
    while (b != NONE && !is_passed[b])
        b = towards_root(m, b);
    return b;
}

static void join(Matching *m, Edge e, int blossom)
{
    Node *behind = &m->node[m->top[e.from]], *ahead = &m->node[m->top[e.to]];
    behind->neighbour[0] = m->top[e.to], behind->to_neighbour[0] = e;
    ahead->neighbour[1] = m->top[e.from], ahead->to_neighbour[1] = edge(e.to, e.from);
    ahead->parent = blossom;
}

static void note_near(Matching *m, int blossom, Edge e)
{
    Edge *near = m->near[blossom - m->n];
    int other = m->top[e.to], k = 0, *count = &m->node[blossom].n_near;
    if (other == blossom || m->node[other].side != OUTER)
        return;
    while (k < *count && m->top[near[k].to] != other)
        k++;
    if (k == *count)
        near[(*count)++] = e;
    else
        keep_tighter(m, &near[k], e);
}

/* Make a blossom of the ring that an edge closes. */
static void shrink(Matching *m, Edge e, int first)
{
    int blossom = m->spare[--m->n_spare], child = first;
    Node *made = &m->node[blossom];
    for (int b = m->top[e.from]; b != first; b = towards_root(m, b))
        join(m, m->node[b].entry, blossom);
    join(m, e, blossom);
    for (int b = m->top[e.to]; b != first; b = towards_root(m, b))
        join(m, edge(m->node[b].entry.to, m->node[b].entry.from), blossom);
    made->parent = NONE, made->first = first, made->base = m->node[first].base;
    made->side = OUTER, made->entry = m->node[first].entry, made->dual = 0, made->n_near = 0;
    FOR_CLASSES(v, m, blossom) {
        if (m->node[m->top[v]].side == INNER)
            m->waiting[m->n_waiting++] = v;
        m->top[v] = blossom;
    }
    do {
        Node *part = &m->node[child];
        for (int k = 0; k < part->n_near; k++)
            note_near(m, blossom, m->near[child - m->n][k]);
        if (!part->n_near)
            FOR_CLASSES(v, m, child)
                for (int w = 0; w < m->n; w++)
                    note_near(m, blossom, edge(v, w));
        part->n_near = 0, part->tightest = edge(NONE, NONE);
    } while ((child = m->node[child].neighbour[0]) != first);
    made->tightest = edge(NONE, NONE);
    for (int k = 0; k < made->n_near; k++)
        keep_tighter(m, &made->tightest, m->near[blossom - m->n][k]);
}

/* Choose the way round a ring by which a child is an even number of steps from the first. */
static int even_way(const Matching *m, int blossom, int child)
{
    int way = 1;
    for (; child != m->node[blossom].first; child = m->node[child].neighbour[1])
        way = !way;
    return way;
}

/* Match a blossom's other classes among themselves, so that v becomes its base. */
static void rebase(Matching *m, int blossom, int v)
{
    int child = v, way;
    if (blossom < m->n)
        return;
    while (m->node[child].parent != blossom)
        child = m->node[child].parent;
    rebase(m, child, v);
    way = even_way(m, blossom, child);
    for (int at = child; at != m->node[blossom].first;) {
        int middle = m->node[at].neighbour[way];
        Edge e = m->node[middle].to_neighbour[way];
        at = m->node[middle].neighbour[way];
        rebase(m, middle, e.from), rebase(m, at, e.to);
        m->mate[e.from] = e.to, m->mate[e.to] = e.from;
    }
    m->node[blossom].first = child, m->node[blossom].base = v;
}

/* Give v a new mate, and swap matched for unmatched edges all the way to its root. */
static void rematch(Matching *m, int v, int mate)
{
    int inner = towards_root(m, m->top[v]);
    rebase(m, m->top[v], v);
    m->mate[v] = mate;
    if (inner != NONE) {
        Edge e = m->node[inner].entry;
        rebase(m, inner, e.to);
        m->mate[e.to] = e.from;
        rematch(m, e.from, e.to);
    }
}

/* Let the search run through the children of an inner blossom that is being opened. */
static void reach_through(Matching *m, int blossom)
{
    Edge e = m->node[blossom].entry;
    int start = m->top[e.to], at = start, way = even_way(m, blossom, start);
    while (at != m->node[blossom].first) {
        Node *middle = &m->node[m->node[at].neighbour[way]];
        reach(m, e, INNER);
        e = middle->to_neighbour[way], at = middle->neighbour[way];
    }
    m->node[e.to].side = m->node[at].side = INNER;
    m->node[e.to].entry = m->node[at].entry = e;
    m->node[at].tightest = edge(NONE, NONE);
    while ((at = m->node[at].neighbour[way]) != start)
        if (m->node[at].side != OUTER)
            FOR_CLASSES(v, m, at)
                if (m->node[v].side != FREE) {
                    reach(m, m->node[v].entry, INNER);
                    break;
                }
}

static void open_up(Matching *m, int blossom, int is_searching)
{
    Node *old = &m->node[blossom];
    int child = old->first;
    do {
        m->node[child].parent = NONE;
        if (!is_searching && child >= m->n && m->node[child].dual == 0)
            open_up(m, child, 0);
        else
            FOR_CLASSES(v, m, child)
                m->top[v] = child;
    } while ((child = m->node[child].neighbour[0]) != old->first);
    if (is_searching)
        reach_through(m, blossom);
    old->base = NONE, old->side = FREE, old->n_near = 0, old->tightest = edge(NONE, NONE);
    m->spare[m->n_spare++] = blossom;
}

/* Try all the edges of an outer class. Tell whether the matching grew. */
static int scan(Matching *m, int v)
{
    for (int w = 0; w < m->n; w++) {
        int side = m->node[m->top[w]].side, first;
        if (m->top[v] == m->top[w])
            continue;
        if (slack(m, edge(v, w)) > 0) {
            if (side == OUTER || m->node[w].side == FREE)
                keep_tighter(m, &m->node[side == OUTER ? m->top[v] : w].tightest, edge(v, w));
        } else if (side == FREE) {
            reach(m, edge(v, w), INNER);
        } else if (side == INNER) {
            if (m->node[w].side == FREE)
                m->node[w].side = INNER, m->node[w].entry = edge(v, w);
        } else if ((first = meeting(m, m->top[v], m->top[w])) != NONE) {
            shrink(m, v < w ? edge(v, w) : edge(w, v), first);
        } else {
            rematch(m, v, w), rematch(m, w, v);
            return 1;
        }
    }
    return 0;
}

static int is_top(const Matching *m, int b, int side)
{
    return m->node[b].base != NONE && m->node[b].parent == NONE && m->node[b].side == side;
}

/* Move the duals until an edge becomes tight or a blossom must open. Tell whether either can. */
static int move_duals(Matching *m)
{
    long long step = NONE;
    int next = NONE;
    for (int v = 0; v < m->n; v++) {
        Edge e = m->node[v].tightest;
        if (m->node[m->top[v]].side == FREE && e.from != NONE && (next == NONE || slack(m, e) < step))
            step = slack(m, e), next = e.from;
    }
    for (int b = 0; b < 2 * m->n; b++) {
        Edge e = m->node[b].tightest;
        if (is_top(m, b, OUTER) && e.from != NONE && (next == NONE || slack(m, e) / 2 < step))
            step = slack(m, e) / 2, next = e.from < e.to ? e.from : e.to;
    }
    for (int b = m->n; b < 2 * m->n; b++)
        if (is_top(m, b, INNER) && (next == NONE || m->node[b].dual < step))
            step = m->node[b].dual, next = b;
    if (next == NONE)
        return 0;
    for (int v = 0; v < m->n; v++)
        m->node[v].dual += step * (is_top(m, m->top[v], INNER) - is_top(m, m->top[v], OUTER));
    for (int b = m->n; b < 2 * m->n; b++)
        m->node[b].dual += step * (is_top(m, b, OUTER) - is_top(m, b, INNER));
    if (next < m->n)
        m->waiting[m->n_waiting++] = next;
    else
        open_up(m, next, 1);
    return 1;
}

/* Search from all the unmatched classes at once, until one more pair is matched. */
static void add_pair(Matching *m)
{
    int has_grown = 0;
    m->n_waiting = 0;
    for (int b = 0; b < 2 * m->n; b++)
        m->node[b].side = FREE, m->node[b].n_near = 0, m->node[b].tightest = edge(NONE, NONE);
    for (int v = 0; v < m->n; v++)
        if (m->mate[v] == NONE)
            reach(m, edge(NONE, v), OUTER);
    while (!has_grown && (m->n_waiting || move_duals(m)))
        has_grown = m->n_waiting && scan(m, m->waiting[--m->n_waiting]);
    for (int b = m->n; b < 2 * m->n; b++)
        if (is_top(m, b, OUTER) && m->node[b].dual == 0)
            open_up(m, b, 0);
}

static void pair_off(Matching *m, const int *live, int n)
{
    long long least = costs[pair_of(live[0], live[1])];
    m->live = live, m->n = m->n_spare = n, m->ceiling = 0;
    for (int v = 0; v < n; v++)
        for (int w = 0; w < v; w++) {
            long long cost = costs[pair_of(live[v], live[w])];
            m->ceiling = cost < m->ceiling ? m->ceiling : cost + 1;
            least = cost < least ? cost : least;
        }
    for (int v = 0; v < n; v++) {
        m->mate[v] = NONE, m->top[v] = v, m->spare[v] = n + v;
        m->node[v].parent = m->node[n + v].parent = m->node[n + v].base = NONE;
        m->node[v].base = v, m->node[v].dual = m->ceiling - least, m->node[n + v].dual = 0;
    }
    for (int n_pairs = 0; n_pairs < n / 2; n_pairs++)
        add_pair(m);
}
