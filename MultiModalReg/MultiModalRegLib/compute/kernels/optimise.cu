// Evaluates and improves a table of linear poses, each between one set of samples and one level.

constexpr int MAX_SUMS = 90;  // 12 derivatives and their 78 products

struct Optimise {
    const Samples* sources;
    const Level* targets;
    Candidate* candidates;
    ChosenMeasure measure;
    Ascent ascent;
    // The rest serves `optimise_shared` alone.
    int chunks;  // for each candidate
    AscentState* states;
    float* histories;  // [candidate][MAX_STEPS]
    float* slopes;     // [candidate][MAX_CELLS]
    Trace* traces;     // [candidate][chunk]
    int* counts;       // [candidate][chunk][MAX_CELLS]
    float* sums;       // [candidate][chunk][MAX_SUMS]
};

// The first pass over a chunk, which leaves the chunk's part of the measure in `tally`. Returns its length in words.
INLINE int tally_chunk(const Optimise& args, const Candidate& candidate, int chunk, const float* pose, int* tally,
                       Trace& trace) {
    const Samples samples = args.sources[candidate.source];
    int words = 0;
    with_measure(args.measure.kind, [&](auto measure) {
        measure.tally(args.measure.settings, samples, chunk, args.targets + candidate.target, pose, tally, trace);
        words = measure.words(args.measure.settings);
    });
    return words;
}

INLINE void total_up(const Optimise& args, const int* tallies, int chunks, float* room, float* slopes,
                     AscentState& state) {
    with_measure(args.measure.kind, [&](auto measure) {
        measure.total(args.measure.settings, tallies, chunks, room, slopes, state.value, state.pairs);
    });
}

// The second pass: the chunk's part of the P derivatives and, with PRODUCTS, of their outer products.
template <class Slopes, int P, bool PRODUCTS>
OUTLINED void derive_chunk(const Samples samples, int chunk, const Level& target, const float* pose,
                           const float* slopes, const Trace& trace, float* sums) {
    float to_ijk[12];
    compose(target.frame_to_ijk, pose, to_ijk);
    Real totals[PRODUCTS ? P + P * (P + 1) / 2 : P] = {};
    const float per_radius = 1 / samples.radius;
    FOR_ITEMS(item, lesser(CHUNK, samples.count - chunk * CHUNK)) {
        const Int cell = load(trace.cells + item);
        if (!any_lane(cell != 0)) continue;
        const float* own = samples.planes + 3 * samples.count + chunk * CHUNK + item;
        const Real slope = Slopes::of(slopes, cell, own);
        Real along[3], arm[3], row[P];
        UNROLL for (int axis = 0; axis < 3; ++axis) {
            along[axis] = where(cell != 0, slope * load(trace.slopes[axis] + item));
            arm[axis] = load(samples.planes + axis * samples.count + chunk * CHUNK + item) * per_radius;
        }
        UNROLL for (int a = 0; a < 3; ++a)
            row[a] = to_ijk[a] * along[0] + to_ijk[4 + a] * along[1] + to_ijk[8 + a] * along[2];
        UNROLL for (int p = 3; p < P; ++p)
            row[p] = P == 12  ? row[p / 3 - 1] * arm[p % 3]
                     : p == 6 ? arm[0] * row[0] + arm[1] * row[1] + arm[2] * row[2]
                              : arm[(p + 1) % 3] * row[(p + 2) % 3] - arm[(p + 2) % 3] * row[(p + 1) % 3];
        UNROLL for (int p = 0; p < P; ++p) {
            totals[p] += row[p];
            if constexpr (PRODUCTS) {
                UNROLL for (int q = 0; q <= p; ++q) totals[P + p * (p + 1) / 2 + q] += row[p] * row[q];
            }
        }
    }
    UNROLL for (int n = P; n < (int)(sizeof totals / sizeof(Real)); ++n) totals[n] *= Slopes::stiffening(slopes);
    team_sums(totals, sums);
}

template <int P>
INLINE void derive_chunk(bool first, int kind, const Samples samples, int chunk, const Level& target,
                         const float* pose, const float* slopes, const Trace& trace, float* sums) {
    with_measure(kind, [&](auto measure) {
        using Slopes = typename decltype(measure)::Slopes;
        if (first) derive_chunk<Slopes, P, true>(samples, chunk, target, pose, slopes, trace, sums);
        else derive_chunk<Slopes, P, false>(samples, chunk, target, pose, slopes, trace, sums);
    });
}

template <int P> struct Parameters {
    static constexpr int COUNT = P;
};

// Calls `work` with the number of parameters as a type.
template <class Work> INLINE void with_parameters(int count, Work work) {
    if (count == 6) work(Parameters<6>{});
    else if (count == 7) work(Parameters<7>{});
    else work(Parameters<12>{});
}

// One team for each candidate, from start to end, on at most one chunk. For many poses on few samples.
KERNEL(optimise_alone, Optimise) {
    TEAM_LOCAL Trace trace;
    TEAM_LOCAL float room[ROOM_WORDS];
    TEAM_LOCAL int counts[MAX_CELLS];
    TEAM_LOCAL float sums[MAX_SUMS];
    TEAM_LOCAL AscentState state;
    TEAM_LOCAL Candidate candidate;
    if (IS_LEADER) {
        candidate = args.candidates[team];
        for (int n = 0; n < 12; ++n) state.trial[n] = candidate.pose[n];
    }
    team_sync();
    const Samples samples = args.sources[candidate.source];
    const Level& target = args.targets[candidate.target];
    float* slopes = (float*)counts;
    while (!candidate.done) {
        tally_chunk(args, candidate, 0, state.trial, counts, trace);
        total_up(args, counts, 1, room, slopes, state);
        with_parameters(args.ascent.parameters, [&](auto parameters) {
            constexpr int P = decltype(parameters)::COUNT;
            const bool first = candidate.steps == 0;
            derive_chunk<P>(first, args.measure.kind, samples, 0, target, state.trial, slopes, trace, sums);
            if (IS_LEADER) advance<P>(args.ascent, samples.radius, sums, candidate, state);
        });
        team_sync();
    }
    if (IS_LEADER) args.candidates[team] = candidate;
}

// One team for each chunk of each candidate, and two rounds for each step. For few poses on many samples.
KERNEL(optimise_shared, Optimise) {
    TEAM_LOCAL float room[ROOM_WORDS];
    TEAM_LOCAL int counts[MAX_CELLS];
    TEAM_LOCAL float sums[MAX_SUMS];
    TEAM_LOCAL AscentState near_state;
    const int index = team / args.chunks, chunk = team % args.chunks, first_team = team - chunk;
    Candidate& candidate = args.candidates[index];
    if (candidate.done) return;
    AscentState& state = args.states[index];
    const Samples samples = args.sources[candidate.source];
    const Level& target = args.targets[candidate.target];
    float* slopes = args.slopes + index * MAX_CELLS;
    if (round % 2 == 0) {
        const int words = tally_chunk(args, candidate, chunk, state.trial, counts, args.traces[team]);
        FOR_ITEMS(c, words) store(args.counts + team * MAX_CELLS + c, load(counts + c));
        if (arrives_last(&state.arrived, args.chunks))
            total_up(args, args.counts + first_team * MAX_CELLS, args.chunks, room, slopes, state);
        return;
    }
    const int P = args.ascent.parameters;
    const bool first = candidate.steps == 0;
    float* own = args.sums + team * MAX_SUMS;
    const Trace& trace = args.traces[team];
    with_parameters(P, [&](auto parameters) {
        derive_chunk<decltype(parameters)::COUNT>(first, args.measure.kind, samples, chunk, target, state.trial, slopes,
                                                  trace, own);
    });
    if (!arrives_last(&state.arrived, args.chunks)) return;
    FOR_EACH(n, first ? P + P * (P + 1) / 2 : P) {
        float sum = 0;
        for (int c = 0; c < args.chunks; ++c) sum += args.sums[(first_team + c) * MAX_SUMS + n];
        sums[n] = sum;
    }
    // One thread works on the state, which is slow in the GPU's main memory.
    team_copy(state, near_state);
    if (IS_LEADER) {
        with_parameters(P, [&](auto parameters) {
            advance<decltype(parameters)::COUNT>(args.ascent, samples.radius, sums, candidate, near_state);
        });
        args.histories[index * MAX_STEPS + candidate.steps - 1] = candidate.value;
    }
    team_copy(near_state, state);
}
