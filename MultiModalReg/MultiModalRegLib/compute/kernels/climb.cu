// Evaluates and improves a table of linear poses, each between one set of samples and one level.

constexpr int MAX_SUMS = 90;  // 12 derivatives and their 78 products

// What the first pass over a chunk leaves for the second.
struct Trace {
    int cells[CHUNK];
    float slopes[3][CHUNK];
};

struct Climb {
    const Samples* sources;
    const Level* targets;
    Climber* climbers;
    Parzen parzen;
    Local local;
    int moments;  // a kind of moments.cuh, or 0
    Ascent ascent;
    // The rest serves `climb_shared` alone.
    int chunks;  // for each climber
    AscentState* states;
    float* histories;  // [climber][MAX_STEPS]
    float* slopes;     // [climber][MAX_CELLS]
    Trace* traces;     // [climber][chunk]
    int* counts;       // [climber][chunk][MAX_CELLS]
    float* sums;       // [climber][chunk][MAX_SUMS]
};

INLINE int tally_words(const Climb& args) {
    return args.local.channels ? 3 : args.moments ? MOMENT_WORDS : args.parzen.bins * args.parzen.bins;
}

// Calls `count(source, target, valid)` for each sample of a chunk, and traces the cell that it returns.
template <class Count>
INLINE void trace_chunk(const Samples samples, int chunk, const Level& target, const float* pose, Trace& trace,
                        Count count) {
    const Level level = target;
    float to_ijk[12];
    compose(level.frame_to_ijk, pose, to_ijk);
    FOR_ITEMS(item, lesser(CHUNK, samples.count - chunk * CHUNK)) {
        const float* at = samples.planes + chunk * CHUNK + item;
        Real ijk[3];
        map_point(to_ijk, {load(at), load(at + samples.count), load(at + 2 * samples.count)}, ijk);
        Int cell = splat(0);
        if (any_lane(within(level, ijk))) {
            const Reading reading = trilinear(level, ijk);
            const Real own = load(at + 3 * samples.count);
            cell = count(own, reading.value, reading.valid & (own >= 0.f));
            UNROLL for (int axis = 0; axis < 3; ++axis) store(trace.slopes[axis] + item, reading.slope[axis]);
        }
        store(trace.cells + item, cell);
    }
    team_sync();
}

OUTLINED void count_chunk(const Parzen parzen, const Samples samples, int chunk, const Level& target, const float* pose,
                          int* counts, Trace& trace) {
    FOR_ITEMS(c, parzen.bins * parzen.bins) store(counts + c, splat(0));
    team_sync();
    trace_chunk(samples, chunk, target, pose, trace,
                [&](Real own, Real value, Mask valid) { return count_pair(parzen, counts, own, value, valid); });
}

OUTLINED void sum_chunk(int kind, const Samples samples, int chunk, const Level& target, const float* pose, int* tally,
                        Trace& trace) {
    FOR_EACH(word, MOMENT_WORDS) tally[word] = 0;
    team_sync();
    Real sums[MOMENTS] = {};
    trace_chunk(samples, chunk, target, pose, trace,
                [&](Real own, Real value, Mask valid) { return sum_pair(kind, sums, tally, own, value, valid); });
    team_sums(sums, (float*)tally);
}

// For a local measure, every sample is in cell 1, and `totals` gets the weighted shares, the weights and the pairs.
template <int CHANNELS>
OUTLINED void fit_chunk(const Local local, const Samples samples, int chunk, const Level* targets, const float* pose,
                        float* totals, Trace& trace) {
    float to_ijk[12];
    compose(targets->frame_to_ijk, pose, to_ijk);
    const int patches = lesser(CHUNK, samples.count - chunk * CHUNK) / PATCH;
    Real sums[3] = {};
    FOR_ITEMS(patch, patches) {
        const auto place = [&](int member, Real(&ijk)[3]) {
            const float* at = samples.planes + chunk * CHUNK + member * patches + patch;
            map_point(to_ijk, {load(at), load(at + samples.count), load(at + 2 * samples.count)}, ijk);
            return load(at + 3 * samples.count);
        };
        const Fit fit = fit_patch<CHANNELS>(local, targets, place, [&](int member, Real pull, const Real(&slope)[3]) {
            store(trace.cells + member * patches + patch, splat(1));
            UNROLL for (int axis = 0; axis < 3; ++axis)
                store(trace.slopes[axis] + member * patches + patch, pull * slope[axis]);
        });
        sums[0] += fit.weight * fit.share;
        sums[1] += fit.weight;
        sums[2] += fit.pairs;
    }
    team_sums(sums, totals);
}

// The first pass over a chunk, which leaves the chunk's part of the measure in `tally`.
INLINE void tally_chunk(const Climb& args, const Climber& climber, int chunk, const float* pose, int* tally,
                        Trace& trace) {
    const Samples samples = args.sources[climber.source];
    const Level* target = args.targets + climber.target;
    if (args.local.channels == 1) fit_chunk<1>(args.local, samples, chunk, target, pose, (float*)tally, trace);
    else if (args.local.channels == 2) fit_chunk<2>(args.local, samples, chunk, target, pose, (float*)tally, trace);
    else if (args.moments) sum_chunk(args.moments, samples, chunk, *target, pose, tally, trace);
    else count_chunk(args.parzen, samples, chunk, *target, pose, tally, trace);
}

// From the tallies of all chunks: the measure, and for each cell the factor on its samples' traced slopes.
INLINE void total_up(const Climb& args, const int* tallies, int chunks, ParzenRoom& room, float* slopes,
                     AscentState& state) {
    if (args.moments) return moment_slopes(args.moments, tallies, chunks, room.first, slopes, state.value, state.pairs);
    if (!args.local.channels)
        return parzen_slopes(args.parzen, tallies, chunks, room, slopes, state.value, state.pairs);
    FOR_EACH(n, 3) {
        room.sums[n] = 0;
        for (int chunk = 0; chunk < chunks; ++chunk) room.sums[n] += ((const float*)tallies)[chunk * MAX_CELLS + n];
    }
    team_sync();
    if (IS_LEADER) {
        slopes[1] = 1 / greater(room.sums[1], 1e-6f);
        state.value = room.sums[0] * slopes[1];
        state.pairs = room.sums[2];
    }
    team_sync();
}

template <int P, bool PRODUCTS>
OUTLINED void derive_chunk(bool moments, const Samples samples, int chunk, const Level& target, const float* pose,
                           const float* slopes, const Trace& trace, float* sums) {
    float to_ijk[12];
    compose(target.frame_to_ijk, pose, to_ijk);
    Real totals[PRODUCTS ? P + P * (P + 1) / 2 : P] = {};
    const float per_radius = 1 / samples.radius;
    FOR_ITEMS(item, lesser(CHUNK, samples.count - chunk * CHUNK)) {
        const Int cell = load(trace.cells + item);
        if (!any_lane(cell != 0)) continue;
        const float* own = samples.planes + 3 * samples.count + chunk * CHUNK + item;
        const Real slope = moments ? moment_slope(slopes, cell, load(own)) : gather(slopes, cell);
        Real along[3], arm[3], row[P];
        UNROLL for (int axis = 0; axis < 3; ++axis) {
            along[axis] = where(cell != 0, slope * load(trace.slopes[axis] + item));
            arm[axis] = load(samples.planes + axis * samples.count + chunk * CHUNK + item) * per_radius;
        }
        UNROLL for (int a = 0; a < 3; ++a)
            row[a] = to_ijk[a] * along[0] + to_ijk[4 + a] * along[1] + to_ijk[8 + a] * along[2];
        UNROLL for (int p = 3; p < P; ++p)
            row[p] = P == 6 ? arm[(p + 1) % 3] * row[(p + 2) % 3] - arm[(p + 2) % 3] * row[(p + 1) % 3]
                            : row[p / 3 - 1] * arm[p % 3];
        UNROLL for (int p = 0; p < P; ++p) {
            totals[p] += row[p];
            if constexpr (PRODUCTS) {
                UNROLL for (int q = 0; q <= p; ++q) totals[P + p * (p + 1) / 2 + q] += row[p] * row[q];
            }
        }
    }
    if (PRODUCTS && moments)
        UNROLL for (int n = P; n < (int)(sizeof totals / sizeof(Real)); ++n) totals[n] *= slopes[STIFFENING];
    team_sums(totals, sums);
}

template <int P>
INLINE void derive_chunk(bool first, bool moments, const Samples samples, int chunk, const Level& target,
                         const float* pose, const float* slopes, const Trace& trace, float* sums) {
    if (first) derive_chunk<P, true>(moments, samples, chunk, target, pose, slopes, trace, sums);
    else derive_chunk<P, false>(moments, samples, chunk, target, pose, slopes, trace, sums);
}

// One team for each rigid climber, from start to end, on at most one chunk. For many poses on few samples.
KERNEL(climb_alone, Climb) {
    TEAM_LOCAL Trace trace;
    TEAM_LOCAL ParzenRoom room;
    TEAM_LOCAL int counts[MAX_CELLS];
    TEAM_LOCAL float sums[MAX_SUMS];
    TEAM_LOCAL AscentState state;
    TEAM_LOCAL Climber climber;
    if (IS_LEADER) {
        climber = args.climbers[team];
        for (int n = 0; n < 12; ++n) state.trial[n] = climber.pose[n];
    }
    team_sync();
    const Samples samples = args.sources[climber.source];
    const Level& target = args.targets[climber.target];
    float* slopes = (float*)counts;
    while (!climber.done) {
        tally_chunk(args, climber, 0, state.trial, counts, trace);
        total_up(args, counts, 1, room, slopes, state);
        derive_chunk<6>(climber.steps == 0, args.moments, samples, 0, target, state.trial, slopes, trace, sums);
        if (IS_LEADER) advance<6>(args.ascent, samples.radius, sums, climber, state);
        team_sync();
    }
    if (IS_LEADER) args.climbers[team] = climber;
}

// One team for each chunk of each climber, and two rounds for each step. For few poses on many samples.
KERNEL(climb_shared, Climb) {
    TEAM_LOCAL ParzenRoom room;
    TEAM_LOCAL int counts[MAX_CELLS];
    TEAM_LOCAL float sums[MAX_SUMS];
    TEAM_LOCAL AscentState near_state;
    const int index = team / args.chunks, chunk = team % args.chunks, first_team = team - chunk;
    Climber& climber = args.climbers[index];
    if (climber.done) return;
    AscentState& state = args.states[index];
    const Samples samples = args.sources[climber.source];
    const Level& target = args.targets[climber.target];
    float* slopes = args.slopes + index * MAX_CELLS;
    if (round % 2 == 0) {
        tally_chunk(args, climber, chunk, state.trial, counts, args.traces[team]);
        FOR_ITEMS(c, tally_words(args)) store(args.counts + team * MAX_CELLS + c, load(counts + c));
        if (arrives_last(&state.arrived, args.chunks))
            total_up(args, args.counts + first_team * MAX_CELLS, args.chunks, room, slopes, state);
        return;
    }
    const int P = args.ascent.parameters;
    const bool first = climber.steps == 0;
    float* own = args.sums + team * MAX_SUMS;
    if (P == 6)
        derive_chunk<6>(first, args.moments, samples, chunk, target, state.trial, slopes, args.traces[team], own);
    else derive_chunk<12>(first, args.moments, samples, chunk, target, state.trial, slopes, args.traces[team], own);
    if (!arrives_last(&state.arrived, args.chunks)) return;
    FOR_EACH(n, first ? P + P * (P + 1) / 2 : P) {
        float sum = 0;
        for (int c = 0; c < args.chunks; ++c) sum += args.sums[(first_team + c) * MAX_SUMS + n];
        sums[n] = sum;
    }
    // One thread works on the state, which is slow in the GPU's main memory.
    team_copy(state, near_state);
    if (IS_LEADER) {
        if (P == 6) advance<6>(args.ascent, samples.radius, sums, climber, near_state);
        else advance<12>(args.ascent, samples.radius, sums, climber, near_state);
        args.histories[index * MAX_STEPS + climber.steps - 1] = climber.value;
    }
    team_copy(near_state, state);
}
