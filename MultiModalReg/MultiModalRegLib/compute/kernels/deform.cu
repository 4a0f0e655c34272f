// Moves the nodes of one grid. Each step has two phases, or three with rigid bodies. A patch moves with its centre.

constexpr int GROUP = 64;  // patches to a team, which are CHUNK samples
constexpr int PHASES = 3;

struct Bend {
    Grid grid;
    Patches patches;
    const Level* targets;
    Parzen parzen;
    float parzen_weight;
    Local local;
    float spacing;
    float smoothness;
    float damping;
    float anchoring;  // of a penalty that grows as the logarithm of the whole displacement
    float slack;      // the square of a displacement at which that penalty starts to give way
    float bound;      // on each node's displacement
    float momentum;
    int node_count;
    const int* nodes;  // those in use: the free ones, then each rigid body's
    int bodies;
    const int* body_starts;  // [bodies + 1], into `nodes`
    const Quad* base;
    Quad* reached;
    Quad* ahead[2];  // where momentum carries the nodes; the measure is taken there
    Pull* pulls;     // for each lattice point
    Pull* felt;      // for each node in use
    int* tallies;    // [group][MAX_CELLS]
    float* shares;   // [group][2]
    float* slopes;   // [MAX_CELLS], from the step before
    float* history;  // [steps]
};

// The first phase: each patch's pull, and the group's part of the measure.
template <int CHANNELS> OUTLINED void pull_patches(const Bend& args, int group, const Quad* nodes, int* counts) {
    const Patches patches = args.patches;
    Real totals[2] = {};
    FOR_ITEMS(item, lesser(GROUP, patches.count - group * GROUP)) {
        const int first = group * GROUP + item;
        Real map[12], shift[3], jitter[3], mean[3] = {};
        for (int lane = 0; lane < LANES; ++lane) {
            int point[3];
            unravel(greater(patches.points[first + lane], 0), args.grid.lattice, point);
            const Quad moved = blend(args.grid, nodes, point);
            UNROLL for (int a = 0; a < 3; ++a) lane_of(shift[a], lane) = moved.v[a];
        }
        UNROLL for (int n = 0; n < 12; ++n) map[n] = load(patches.maps + (int64)n * patches.count + first);
        patch_jitter(patches, first, jitter);
        const auto place = [&](int member, Real(&ijk)[3]) {
            Real point[3];
            patch_offset(member, jitter, point);
            UNROLL for (int a = 0; a < 3; ++a) point[a] = shift[a] + point[a] * patches.widths[a];
            map_point(map, point, ijk);
            return load(patches.own + (int64)member * patches.count + first);
        };
        const auto add = [&](Real(&to)[9], Real pull, const Real(&slope)[3]) {
            UNROLL for (int a = 0; a < 3; ++a) {
                to[a] += pull * slope[a];
                to[3 + a] += slope[a] * slope[a];
                to[6 + a] += slope[(a + 1) % 3] * slope[(a + 2) % 3];
            }
        };
        Real shared[9] = {}, fitted[9] = {}, stiffness = {};
        const auto see = [&](Real own, const Reading& reading) {
            if (!args.parzen_weight) return;
            const Int cell = count_pair(args.parzen, counts, own, reading.value, reading.valid & (own >= 0.f));
            const Real gain = gather(args.slopes, cell);
            add(shared, splat(1.f), {gain * reading.slope[0], gain * reading.slope[1], gain * reading.slope[2]});
        };
        if constexpr (CHANNELS) {
            const auto use = [&](int, Real pull, const Real(&slope)[3]) {
                add(fitted, pull, slope);
                UNROLL for (int a = 0; a < 3; ++a) mean[a] += slope[a];
            };
            const Fit fit = fit_patch<CHANNELS>(args.local, args.targets, place, use, see);
            // A slope that the whole patch shares only changes its mean, which the fit ignores.
            const Real per_pair = 1.f / greater(fit.pairs, splat(1.f));
            UNROLL for (int a = 0; a < 3; ++a) {
                fitted[3 + a] -= mean[a] * mean[a] * per_pair;
                fitted[6 + a] -= mean[(a + 1) % 3] * mean[(a + 2) % 3] * per_pair;
            }
            stiffness = fit.stiffness;
            totals[0] += fit.weight * fit.share, totals[1] += fit.weight;
        } else {
            const Level level = args.targets[0];
            for (int member = 0; member < PATCH; ++member) {
                Real ijk[3];
                const Real own = place(member, ijk);
                see(own, trilinear(level, ijk));
            }
        }
        // From the target's voxels back to the source's millimetres.
        Real bent[3][3], sums[9];
        UNROLL for (int n = 0; n < 9; ++n)
            shared[n] = args.parzen_weight / PATCH * shared[n] + (n < 3 ? fitted[n] : stiffness * fitted[n]);
        const auto column = [&](int a, const Real* v) { return map[a] * v[0] + map[4 + a] * v[1] + map[8 + a] * v[2]; };
        UNROLL for (int r = 0; r < 3; ++r) {
            const Real row[3] = {shared[r == 0 ? 3 : 9 - r], shared[r == 1 ? 4 : 8 - r], shared[r == 2 ? 5 : 7 - r]};
            UNROLL for (int a = 0; a < 3; ++a) bent[a][r] = column(a, row);
        }
        UNROLL for (int a = 0; a < 3; ++a)
            sums[a] = column(a, shared), sums[3 + a] = column(a, bent[a]),
            sums[6 + a] = column((a + 1) % 3, bent[(a + 2) % 3]);
        for (int lane = 0; lane < LANES; ++lane)
            if (const int point = patches.points[first + lane]; point >= 0)
                UNROLL for (int n = 0; n < 9; ++n) args.pulls[point].parts[n / 3].v[n % 3] = lane_of(sums[n], lane);
    }
    if constexpr (CHANNELS) team_sums(totals, args.shares + 2 * group);
}

// The measure from all groups' tallies and, for MI, the next step's slopes as those of one sample's own term.
INLINE void total_groups(const Bend& args, int groups, float& value) {
    TEAM_LOCAL ParzenRoom room;
    TEAM_LOCAL float pairs;
    if (args.parzen_weight) {
        parzen_slopes(args.parzen, args.tallies, groups, room, args.slopes, value, pairs);
        FOR_ITEMS(c, args.parzen.bins * args.parzen.bins) store(args.slopes + c, load(args.slopes + c) * pairs);
    }
    if (!args.local.channels) return;
    Real totals[2] = {};
    FOR_EACH(group, groups)
        UNROLL for (int n = 0; n < 2; ++n) lane_of(totals[n], 0) += args.shares[2 * group + n];
    team_sums(totals, room.sums);
    if (IS_LEADER)
        value = (args.parzen_weight ? args.parzen_weight * value : 0) + room.sums[0] / greater(room.sums[1], 1e-6f);
}

INLINE void curvature_of(const Pull& pull, float* matrix) {
    UNROLL for (int r = 0; r < 3; ++r)
        UNROLL for (int c = 0; c < 3; ++c) matrix[3 * r + c] = r == c ? pull.parts[1].v[r] : pull.parts[2].v[3 - r - c];
}

INLINE void arrive(const Bend& args, int step, int index, const Quad goal) {
    Quad ahead = goal;
    const float momentum = lesser(args.momentum, step / (step + 3.f));
    add_scaled(ahead, momentum, goal), add_scaled(ahead, -momentum, args.reached[index]);
    args.reached[index] = goal, args.ahead[1 - step % 2][index] = ahead;
}

// The second phase: a step of Nesterov's method, scaled by each node's own curvature.
INLINE void move_node(const Bend& args, int step, int number) {
    const int index = args.nodes[number];
    int node[3];
    unravel(index, args.grid.size, node);
    Quad goal = args.ahead[step % 2][index];
    Pull pull = collect(args.grid, args.pulls, node);
    add_scaled(pull.parts[0], -args.smoothness, bending(args.grid, args.base, args.ahead[step % 2], index));
    add_scaled(pull.parts[0], -args.damping, goal);
    Quad whole = args.base[index];
    add_scaled(whole, 1, goal);
    const float anchor = args.anchoring / (dot<3>(whole.v, whole.v) + args.slack);
    add_scaled(pull.parts[0], -anchor, whole);
    UNROLL for (int a = 0; a < 3; ++a)
        pull.parts[1].v[a] += BENDING_CURVATURE * args.smoothness + args.damping + anchor;
    args.felt[number] = pull;
    if (number >= args.body_starts[0]) return;
    float curvature[9], change[3];
    curvature_of(pull, curvature);
    solve<3>(curvature, pull.parts[0].v, change);
    UNROLL for (int a = 0; a < 3; ++a) goal.v[a] += change[a];
    const float scale = args.bound / greater(square_root(dot<3>(goal.v, goal.v)), args.bound);
    UNROLL for (int a = 0; a < 3; ++a) goal.v[a] *= scale;
    arrive(args, step, index, goal);
}

// The third phase: the same step for the nodes of a rigid body, which share one motion.
OUTLINED void move_body(const Bend& args, int step, int body) {
    TEAM_LOCAL float sums[44];
    const int first = args.body_starts[body], count = args.body_starts[body + 1] - first;
    int origin[3];
    unravel(args.nodes[first + count / 2], args.grid.size, origin);
    const auto arm_of = [&](int number, float* arm) {
        int node[3];
        unravel(args.nodes[number], args.grid.size, node);
        UNROLL for (int a = 0; a < 3; ++a) arm[a] = (node[a] - origin[a]) * args.spacing;
    };
    Real totals[42] = {};
    FOR_EACH(n, count) {
        float arm[3], curvature[9], basis[6][3] = {}, force[3];
        arm_of(first + n, arm);
        curvature_of(args.felt[first + n], curvature);
        UNROLL for (int a = 0; a < 3; ++a) {
            basis[a][a] = 1, basis[3 + a][(a + 1) % 3] = -arm[(a + 2) % 3],
            basis[3 + a][(a + 2) % 3] = arm[(a + 1) % 3];
            force[a] = args.felt[first + n].parts[0].v[a] +
                       dot<3>(curvature + 3 * a, args.ahead[step % 2][args.nodes[first + n]].v);
        }
        UNROLL for (int p = 0; p < 6; ++p) {
            const float bent[3] = {dot<3>(curvature, basis[p]), dot<3>(curvature + 3, basis[p]),
                                   dot<3>(curvature + 6, basis[p])};
            UNROLL for (int q = 0; q < 6; ++q) lane_of(totals[6 * p + q], 0) += dot<3>(bent, basis[q]);
            lane_of(totals[36 + p], 0) += dot<3>(force, basis[p]);
        }
    }
    team_sums(totals, sums);
    float motion[6], matrix[12], reach = 0;
    solve<6>(sums, sums + 36, motion);
    for (int n = 0; n < count; n += greater(1, count / 256)) {
        float arm[3];
        arm_of(first + n, arm);
        reach = greater(reach, square_root(dot<3>(arm, arm)) + args.spacing);
    }
    const float longest = square_root(dot<3>(motion, motion)) + reach * square_root(dot<3>(motion + 3, motion + 3));
    UNROLL for (int p = 0; p < 6; ++p) motion[p] *= args.bound / greater(longest, args.bound);
    const float identity[12] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};
    take_step<6>(identity, motion, 1, matrix);
    FOR_EACH(n, count) {
        float arm[3];
        Quad goal = {};
        arm_of(first + n, arm);
        map_one(matrix, arm, goal.v);
        UNROLL for (int a = 0; a < 3; ++a) goal.v[a] -= arm[a];
        arrive(args, step, args.nodes[first + n], goal);
    }
    team_sync();
}

KERNEL(bend, Bend) {
    TEAM_LOCAL int counts[MAX_CELLS];
    const int phases = args.bodies ? PHASES : PHASES - 1, step = round / phases;
    const int groups = (args.patches.count + GROUP - 1) / GROUP;
    if (round % phases == 0 && team < groups) {
        const int cells = args.parzen.bins * args.parzen.bins;
        FOR_EACH(c, cells) counts[c] = 0;
        team_sync();
        if (args.local.channels == 1) pull_patches<1>(args, team, args.ahead[step % 2], counts);
        else if (args.local.channels == 2) pull_patches<2>(args, team, args.ahead[step % 2], counts);
        else pull_patches<0>(args, team, args.ahead[step % 2], counts);
        team_sync();
        FOR_EACH(c, cells) args.tallies[(int64)team * MAX_CELLS + c] = counts[c];
    } else if (round % phases == 1) {
        if (team == 0) total_groups(args, groups, args.history[step]);
        else
            FOR_EACH(n, lesser(GROUP, args.node_count - (team - 1) * GROUP))
                move_node(args, step, (team - 1) * GROUP + n);
    } else if (round % phases == 2 && team < args.bodies) {
        move_body(args, step, team);
    }
}
