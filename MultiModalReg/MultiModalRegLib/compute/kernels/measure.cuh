// What the optimiser asks of a similarity measure. Each file measure_*.cuh specialises `Measure` for one kind.
//
// An evaluation has three parts, which are a measure's three functions:
//   tally(settings, samples, chunk, targets, pose, tally, trace)  A pass over one chunk of samples. It leaves the
//       chunk's part of the measure in the `words(settings)` words of `tally`, and traces each sample.
//   total(settings, tallies, chunks, room, slopes, value, pairs)  Joins the chunks' tallies, MAX_CELLS words apart,
//       into the value and the number of pairs, and fills a table of slopes, which may overwrite `tallies`.
//   Slopes::of(slopes, cell, own)  The factor that turns a sample's traced slope into the measure's derivative.

constexpr int MAX_BINS = 32;
constexpr int MAX_CELLS = 1024;
constexpr int MEASURE_SETTINGS = 4;
constexpr int ROOM_WORDS = 2304;  // of scratch space for `total`

struct ChosenMeasure {
    int kind;
    float settings[MEASURE_SETTINGS];
};

// What the first pass over a chunk leaves for the second. A sample in cell 0 does not count.
struct Trace {
    int cells[CHUNK];
    float slopes[3][CHUNK];
};

// Kinds count from 0 without a gap.
template <int KIND> struct Measure {
    static constexpr bool UNKNOWN = true;
};

struct KnownMeasure {
    static constexpr bool UNKNOWN = false;
};

// Calls `work` with the measure of the given kind.
template <int KIND = 0, class Work> INLINE void with_measure(int kind, Work work) {
    if constexpr (!Measure<KIND>::UNKNOWN) {
        if (kind == KIND) work(Measure<KIND>{});
        else with_measure<KIND + 1>(kind, work);
    }
}

// The slopes of a measure whose table has one for each cell.
struct SlopeOfCell {
    MEMBER Real of(const float* slopes, Int cell, const float*) { return gather(slopes, cell); }
    // From the outer products of the samples' derivatives to the measure's curvature.
    MEMBER float stiffening(const float*) { return 1; }
};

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
