// Gauss-Newton steps of a grid of nodes. Each step is found by a few sweeps of a relaxation, bounded so that it cannot
// fold, and composed with the displacement so far. A step takes one round for each phase and each sweep.

constexpr int WARPING = 0, TALLYING = 1, TABULATING = 2, LINEARISING = 3;
constexpr int FIRST_SWEEP = 4;
constexpr int SWEEPS = 4;
constexpr int PHASES = 9;
static_assert(PHASES == FIRST_SWEEP + SWEEPS + 1);

constexpr float LONGEST_STEP = 0.4f;  // in node spacings; under a half, so that neighbours cannot pass each other
constexpr float JACOBI_SHARE = 0.85f;   // under one, so that a chequered error shrinks too
constexpr float SLOWEST_ERROR = 0.9f;   // the spectral radius for which Chebyshev's acceleration is made
// Tissue that grows counts more, as it would if the scans changed places.
constexpr float VOLUME_SHARE = 0.4f;

struct StepTotals {
    float explained;  // the sum of the squared correlations, weighted by structure
    float structure;
    float sure;    // the sum of the correlations' sixth powers, in which chance has little part
    float rising;  // the part of that in which the intensities rise together
    float information;
};

constexpr int SHARES = 4;  // the totals that are summed over the nodes

struct Deform {
    Images images;
    Penalty penalty;
    float momentum;
    float* fields[2];  // a step reads one and writes the other
    float* forces;
    float* inverses;  // of each node's curvature
    float* edges;
    float* steps[2];
    float* velocity;
    float* shares;  // [team][SHARES]
    StepTotals* history;
    float* quality;  // or null; planes: the correlation, the structure, the source's mean, the images' curvature
};

template <int CHANNELS> OUTLINED void warp_nodes(const Deform& args, int team, const float* field) {
    const Images images = args.images;  // copies stay in registers while the planes are written
    const Penalty penalty = args.penalty;
    const Grid& grid = images.blocks.grid;
    for_nodes(grid, team, [&](const Nodes& nodes) {
        const Slopes slopes = slopes_of(grid, nodes, field);
        store_stresses(penalty, grid, nodes, slopes);
        warp_block<CHANNELS>(images, nodes, slopes);
    });
}

// Sets up each node's equation, and takes the first sweep from a step of zero.
template <int CHANNELS> OUTLINED void linearise(const Deform& shared, int team, const float* field) {
    const Deform args = shared;
    const Grid& grid = args.images.blocks.grid;
    const int64 pitch = grid.count;
    Real totals[SHARES] = {};
    for_nodes(grid, team, [&](const Nodes& nodes) {
        NodeDerivatives sums = {};
        const Mask present = load(args.images.products + nodes.index) > 0.f;
        if (any_lane(present)) {
            const Regression<CHANNELS> fit = regress<CHANNELS>(args.images, nodes.index);
            sums = derivatives_of(args.images, nodes.index, fit);
            const Real structure = where(present, fit.structure), square = fit.correlation * fit.correlation;
            const Real sure = structure * square * square * square;
            totals[0] += structure * square, totals[1] += structure;
            totals[2] += sure, totals[3] += where(fit.rising, sure);
            if (args.quality) {
                store(args.quality + nodes.index, where(present, fit.correlation));
                store(args.quality + pitch + nodes.index, structure);
                const Real count = greater(load(args.images.products + nodes.index), splat(1.f));
                store(args.quality + 2 * pitch + nodes.index, load(args.images.products + pitch + nodes.index) / count);
                store_symmetric(args.quality + 3 * pitch + nodes.index, pitch, sums.curvature);
            }
        }
        const Slopes slopes = slopes_of(grid, nodes, field);
        const Real weight = 1.f + VOLUME_SHARE * (clamped(least_volume(slopes), 0, 4) - 1.f);
        UNROLL for (int a = 0; a < 3; ++a) sums.force[a] *= weight;
        scale(sums.curvature, weight);
        if (args.penalty.offsets[0]) discount_offsets(args.penalty, slopes.value, sums);
        Real edges[3], step[3];
        const Real held = add_penalties(args.penalty, grid, nodes, slopes, sums.force, edges);
        UNROLL for (int a = 0; a < 3; ++a) sums.curvature.diagonal[a] += held;
        const Symmetric inverse = inverted(sums.curvature);
        multiply(inverse, sums.force, step);
        store_symmetric(args.inverses + nodes.index, pitch, inverse);
        UNROLL for (int a = 0; a < 3; ++a) {
            store(args.forces + a * pitch + nodes.index, sums.force[a]);
            store(args.edges + a * pitch + nodes.index, edges[a]);
            store(args.steps[0] + a * pitch + nodes.index, JACOBI_SHARE * step[a]);
        }
    });
    team_sums(totals, args.shares + SHARES * team);
}

// A sweep of Jacobi's method with Chebyshev's acceleration, which needs no sum over the nodes.
OUTLINED void relax(const Deform& args, int team, int sweep) {
    const Grid grid = args.images.blocks.grid;
    const int64 pitch = grid.count;
    const float *now = args.steps[sweep % 2], *edges = args.edges, *forces = args.forces, *inverses = args.inverses;
    float* next = args.steps[1 - sweep % 2];
    float boost = 2;
    for (int n = 0; n <= sweep; ++n) boost = 1 / (1 - SLOWEST_ERROR * SLOWEST_ERROR * boost / 4);
    for_indices(grid, team, [&](int index) {
        Real sums[3], solved[3];
        UNROLL for (int c = 0; c < 3; ++c) sums[c] = load(forces + c * pitch + index);
        UNROLL for (int a = 0; a < 3; ++a) {
            const int stride = stride_of(grid, a);
            const Real after = load(edges + a * pitch + index);
            // Before a plane's first nodes lie the last ones of another, whose edges may have weight.
            const Real before = where(items(index) >= stride, load(edges + a * pitch + index - stride));
            UNROLL for (int c = 0; c < 3; ++c) {
                const float* at = now + c * pitch + index;
                sums[c] += before * load(at - stride) + after * load(at + stride);
            }
        }
        multiply(load_symmetric(inverses + index, pitch), sums, solved);
        UNROLL for (int c = 0; c < 3; ++c) {
            const Real earlier = sweep ? load(next + c * pitch + index) : Real{};
            const Real goal = mix(load(now + c * pitch + index), solved[c], splat(JACOBI_SHARE));
            store(next + c * pitch + index, mix(earlier, goal, splat(boost)));
        }
    });
}

// The step, and then the displacement at the place that the step leads to.
OUTLINED void compose_step(const Deform& args, int team, const float* field, float* out) {
    const Grid grid = args.images.blocks.grid;
    const int64 pitch = grid.count;
    const float *steps = args.steps[SWEEPS % 2], momentum = args.momentum;
    float* velocity = args.velocity;
    for_nodes(grid, team, [&](const Nodes& nodes) {
        const Slopes slopes = slopes_of(grid, nodes, field);
        Real step[3], square = {};
        UNROLL for (int a = 0; a < 3; ++a) {
            step[a] = load(steps + a * pitch + nodes.index) + momentum * load(velocity + a * pitch + nodes.index);
            square += step[a] * step[a] * (1 / (grid.step[a] * grid.step[a]));
        }
        const Real scale = LONGEST_STEP / greater(square_root(square), splat(LONGEST_STEP));
        UNROLL for (int a = 0; a < 3; ++a) store(velocity + a * pitch + nodes.index, step[a] *= scale);
        UNROLL for (int c = 0; c < 3; ++c) {
            Real value = slopes.value[c] + step[c];
            UNROLL for (int a = 0; a < 3; ++a)
                value += step[a] * (step[a] > 0.f ? slopes.after[a][c] : slopes.before[a][c]);
            store(out + c * pitch + nodes.index, value);
        }
    });
}

INLINE void total_shares(const Deform& args, StepTotals& totals) {
    Real sums[SHARES] = {};
    FOR_EACH(team, (args.images.blocks.grid.count + TEAM_NODES - 1) / TEAM_NODES)
        UNROLL for (int n = 0; n < SHARES; ++n) lane_of(sums[n], 0) += args.shares[SHARES * team + n];
    team_sums(sums, &totals.explained);
}

KERNEL(deform, Deform) {
    const int phase = round % PHASES, step = round / PHASES;
    const bool single = args.images.local.channels == 1;
    const float* field = args.fields[step % 2];
    if (phase == WARPING) {
        single ? warp_nodes<1>(args, team, field) : warp_nodes<2>(args, team, field);
    } else if (phase == TALLYING) {
        if (team < args.images.tallies) tally_members(args.images, team);
    } else if (phase == TABULATING) {
        if (team == 0 && args.images.tallies) tabulate_slopes(args.images, args.history[step].information);
    } else if (phase == LINEARISING) {
        single ? linearise<1>(args, team, field) : linearise<2>(args, team, field);
    } else if (phase < FIRST_SWEEP + SWEEPS) {
        relax(args, team, phase - FIRST_SWEEP);
    } else {
        compose_step(args, team, field, args.fields[1 - step % 2]);
        if (team == 0) total_shares(args, args.history[step]);
    }
}
