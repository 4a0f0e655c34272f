// The 2006 method: greys from 0 to 255, and stochastic gradient ascent of a rigid pose or of a grid's nodes.

// A level holds greys in these steps, which keeps its smoothing precise, and has a border of zeros.
constexpr int GREY_STEPS = 128;

struct Greys {
    Stored source;
    int origin[3];  // of the box that is read
    int size[3];    // of the box with its border
    float padding;  // NaN for none
    Stored mask;    // bytes; null for none
    float ijk_to_mask[12];
    float* extremes;  // [team][2]
    float low;
    float gain;
    short* out;  // null to find the extremes only
};

// Scales stored voxels to whole greys. What is missing or masked becomes zero.
KERNEL(to_greys, Greys) {
    TEAM_LOCAL float found[2][256];
    const int *stored = args.source.size, *size = args.size;
    Real low = splat(3e38f), high = -low;
    for_run(team, size[0], size[1] * size[2], [&](int row, int column) {
        const int j = row % size[1], k = row / size[1];
        const Int i = items(column);
        Real value = {};
        Mask present = (i > 0) & (i < size[0] - 1) & (splat(j) > 0) & (splat(j) < size[1] - 1) & (splat(k) > 0) &
                       (splat(k) < size[2] - 1);
        if (any_lane(present)) {
            const int64 line =
                ((int64)(args.origin[2] + k - 1) * stored[1] + args.origin[1] + j - 1) * stored[0] + args.origin[0];
            with_type(args.source, [&](auto* voxels) { value = gather(voxels + line, present ? i - 1 : splat(0)); });
        }
        present = present & (value - value == 0.f) & (value != args.padding);
        present = present & in_mask(args.mask, args.ijk_to_mask, i, j, k);
        low = present ? lesser(low, value) : low;
        high = present ? greater(high, value) : high;
        const Int grey = to_int(clamped(where(present, (value - args.low) * args.gain + 0.5f), 0, GREYS - 1));
        if (args.out) store_first(args.out + (int64)row * size[0] + column, grey * GREY_STEPS, size[0] - column);
    });
    if (args.out) return;
    FOR_ITEMS(n, 256) store(found[0] + n, -low), store(found[1] + n, high);
    team_sync();
    FOR_EACH(end, 2) {
        float most = found[end][0];
        for (int n = 1; n < 256; ++n) most = greater(most, found[end][n]);
        args.extremes[2 * team + end] = end ? most : -most;
    }
}

INLINE Real grey_at(const Level& level, const Real (&point)[3]) {
    Real ijk[3];
    map_point(level.frame_to_ijk, point, ijk);
    UNROLL for (int axis = 0; axis < 3; ++axis) ijk[axis] = clamped(ijk[axis], 0, level.size[axis] - 1);
    return trilinear(level, ijk).value * (1.f / GREY_STEPS);
}

// Where one estimate is made: on one level of the pyramids, or around one node.
struct Site {
    Level fixed;
    Level moving;
    const float* points;  // [3][2 * count]: sample A and then B, from the centre
    float centre[3];
};

struct Sites {
    const Site* sites;
    int count;   // of each sample; a multiple of 8
    int* greys;  // [site][2 * count]: of the fixed level
    // The rest is null if only the greys are wanted.
    int* slots;        // [site][2 * count]: each point's place when its sample is sorted by grey
    int* sorted;       // [site][2 * count]
    Rows* rows;        // [site][2]
    float* entropies;  // [site]: of the fixed level
    Window window;
};

INLINE void site_points(const Site& site, int count, int item, Real (&point)[3]) {
    UNROLL for (int axis = 0; axis < 3; ++axis)
        point[axis] = site.centre[axis] + load(site.points + 2 * count * axis + item);
}

// All that depends on the fixed volume alone. One team for each site.
KERNEL(settle, Sites) {
    TEAM_LOCAL int places[2][GREYS];
    TEAM_LOCAL float total[1];
    const int count = args.count, first = 2 * count * team;
    const Site site = args.sites[team];
    FOR_EACH(grey, GREYS) places[0][grey] = places[1][grey] = 0;
    team_sync();
    FOR_ITEMS(item, 2 * count) {
        Real point[3];
        site_points(site, count, item, point);
        const Int grey = to_int(grey_at(site.fixed, point) + 0.5f);
        store(args.greys + first + item, grey);
        team_count(places[item >= count], grey, splat(1));
    }
    if (!args.rows) return;
    team_sync();
    Rows* rows = args.rows + 2 * team;
    FOR_EACH(half, 2) {
        int used = 0, start = 0;
        for (int grey = 0; grey < GREYS; ++grey) {
            const int members = places[half][grey];
            places[half][grey] = half * count + start;
            rows[half].greys[used] = grey;
            rows[half].starts[used + 1] = start += members;
            used += members > 0;
        }
        rows[half].starts[0] = 0;
        rows[half].count = used;
        for (int item = first + half * count; item < first + (half + 1) * count; ++item) {
            const int grey = args.greys[item], slot = places[half][grey]++;
            args.slots[item] = slot;
            args.sorted[first + slot] = grey;
        }
    }
    team_sync();
    Real logs[1] = {};
    FOR_ITEMS(item, count) {
        const Int u = load(args.sorted + first + count + item);
        Real mass = {};
        for (int row = 0; row < rows->count; ++row)
            mass += (float)(rows->starts[row + 1] - rows->starts[row]) *
                    gather(args.window.table + GREYS - rows->greys[row], u);
        logs[0] += log_or_zero(mass * (args.window.peak / count));
    }
    team_sums(logs, total);
    if (IS_LEADER) args.entropies[team] = -total[0] / count;
}

constexpr int WORK_PLANES = 7;
constexpr int NEIGHBOURS = 81;  // the nodes whose functions reach into one node's sphere

// The nodes around a site.
struct Surround {
    const float* basis;  // [NEIGHBOURS][2 * count]: each one's function at the site's points
    int present[NEIGHBOURS];
    float weights[NEIGHBOURS][4];  // its weight, and that weight's derivative with respect to the site's displacement
};

// Returns the estimate at a site. `sums` gets its derivative with respect to a shift, and then to a turn, in the moving
// frame. With nodes `around` the shift is that of the site's node. `work` has WORK_PLANES planes of 2 * count.
OUTLINED float estimate(const Sites& sites, int index, const float* pose, const Surround* around, float* work,
                        WindowRoom& room, float* sums) {
    const int count = sites.count, both = 2 * count;
    const Site site = sites.sites[index];
    const int* slots = sites.slots + index * both;
    int* moving = (int*)work;
    float *slopes = work + both, *pulls = work + 4 * both;
    FOR_ITEMS(item, both) {
        Real point[3], mapped[3], shift[4] = {};
        site_points(site, count, item, point);
        if (around)
            for (int n = 0; n < NEIGHBOURS; ++n)
                if (around->present[n]) {
                    const Real height = load(around->basis + n * both + item);
                    UNROLL for (int c = 0; c < 4; ++c) shift[c] += around->weights[n][c] * height;
                }
        map_point(pose, {point[0] + shift[0], point[1] + shift[1], point[2] + shift[2]}, mapped);
        // The point itself, and one millimetre ahead along each axis for the forward differences.
        Real values[4];
        for (int n = 0; n < 4; ++n)
            values[n] = grey_at(
                site.moving, {mapped[0] + (float)(n == 1), mapped[1] + (float)(n == 2), mapped[2] + (float)(n == 3)});
        Int grey = to_int(values[0] + 0.5f);
        FOR_LANES(lane) moving[slots[item + lane]] = lane_of(grey, lane);
        const Real share = around ? shift[3] : splat(1.f);
        UNROLL for (int axis = 0; axis < 3; ++axis)
            store(slopes + axis * both + item, share * (values[axis + 1] - values[0]));
    }
    const float value = two_sample_pulls(sites.window, sites.rows + 2 * index, count, sites.sorted + index * both,
                                         moving, pulls, work + 5 * both, room);
    Real totals[6] = {};
    FOR_ITEMS(item, both) {
        Real point[3], arm[3], force[3];
        site_points(site, count, item, point);
        map_point(pose, point, arm);
        const Real pull = gather(pulls, load(slots + item));
        UNROLL for (int a = 0; a < 3; ++a) force[a] = pull * load(slopes + a * both + item);
        UNROLL for (int a = 0; a < 3; ++a) {
            totals[a] += force[a];
            totals[3 + a] += arm[(a + 1) % 3] * force[(a + 2) % 3] - arm[(a + 2) % 3] * force[(a + 1) % 3];
        }
    }
    team_sums(totals, sums);
    return value + sites.entropies[index];
}

// The turn by `angle` about an axis. Eight doublings of a tiny turn need no sine.
OUTLINED void axis_turn(int axis, float angle, float* matrix) {
    const double tiny = (angle - 6.283185307179586 * (int)(angle / 6.2831853f)) / 256;
    double sine = tiny * (1 - tiny * tiny / 6), cosine = 1 - tiny * tiny / 2 * (1 - tiny * tiny / 12);
    for (int n = 0; n < 8; ++n) {
        const double doubled = 2 * sine * cosine;
        cosine = cosine * cosine - sine * sine, sine = doubled;
    }
    const int a = (axis + 1) % 3, b = (axis + 2) % 3;
    for (int n = 0; n < 12; ++n) matrix[n] = n == 5 * axis;
    matrix[5 * a] = matrix[5 * b] = cosine, matrix[4 * a + b] = -sine, matrix[4 * b + a] = sine;
}

// One evaluation. The parameters are those before the step.
struct Footprint {
    float value;
    float gradient[6];
    float parameters[6];  // the shift, and the turns about x, y and z
};

struct RigidPass {
    Sites sites;
    const float* starts;  // [team][12]: fixed frame to moving frame
    int steps;            // at each site
    int site_count;
    float rates[2];  // for shifts and for turns
    float decays[2];
    Footprint* trail;  // [team][site_count * steps + 1]; the last has parameters only
    float* work;       // [team][WORK_PLANES][2 * count]
};

// Algorithm 5.1, with the parameters of equation 4.12 applied after the start. One team for each start.
KERNEL(rigid_pass, RigidPass) {
    TEAM_LOCAL WindowRoom room;
    TEAM_LOCAL Sites sites;
    TEAM_LOCAL float pose[12], sums[6];
    const int steps = args.site_count * args.steps;
    float parameters[6] = {}, rates[2] = {args.rates[0], args.rates[1]}, turns[3][12], two[12], all[12];
    Footprint* trail = args.trail + (int64)team * (steps + 1);
    for (int step = 0; step < steps; ++step) {
        if (IS_LEADER) {
            sites = args.sites;
            float start[12];
            for (int axis = 0; axis < 3; ++axis) axis_turn(axis, -parameters[3 + axis], turns[axis]);
            for (int n = 0; n < 12; ++n) start[n] = args.starts[12 * team + n] - (n % 4 == 3 ? parameters[n / 4] : 0);
            compose(turns[2], turns[1], two);
            compose(two, turns[0], all);
            compose(all, start, pose);
        }
        team_sync();
        const float value = estimate(sites, step / args.steps, pose, nullptr,
                                     args.work + (int64)team * WORK_PLANES * 2 * sites.count, room, sums);
        if (IS_LEADER) {
            const float* axes[6] = {all, all + 1, all + 2, all, two + 1, turns[2] + 2};
            trail[step].value = value;
            for (int p = 0; p < 6; ++p) {
                const float *axis = axes[p], *sum = sums + p / 3 * 3;
                const float slope = -(axis[0] * sum[0] + axis[4] * sum[1] + axis[8] * sum[2]);
                trail[step].gradient[p] = slope;
                trail[step].parameters[p] = parameters[p];
                trail[step + 1].parameters[p] = parameters[p] += rates[p / 3] * slope;
            }
            rates[0] *= args.decays[0], rates[1] *= args.decays[1];
        }
        team_sync();
    }
}

struct NodePass {
    Sites sites;            // one for each node
    float pose[12];         // fixed frame to moving frame
    int stride;             // the count of nodes, rounded up to a multiple of 8
    const int* neighbours;  // [node][NEIGHBOURS]; -1 for none
    const float* basis;
    const float* inverse;  // [stride][stride]: from displacements to weights
    float* weights;        // [3][stride]
    float* displacements;  // [2][3][stride]: before the step and after it
    float rate;
    float bound;
    const float* nudges;  // [team][3]: if given, every team only measures at `node`, displaced by that much more
    int node;
    Footprint* trail;  // [team]
    float* work;
};

// One step of algorithm 5.2 in two rounds: each node climbs its own estimate, and then the weights follow.
KERNEL(node_pass, NodePass) {
    TEAM_LOCAL WindowRoom room;
    TEAM_LOCAL Sites sites;
    TEAM_LOCAL Surround around;
    TEAM_LOCAL float pose[12], sums[6];
    const int node = args.nudges ? args.node : team, stride = args.stride;
    const float* inverse = args.inverse + node * stride;
    if (round) {
        Real totals[3] = {};
        FOR_ITEMS(other, stride)
            UNROLL for (int c = 0; c < 3; ++c)
                totals[c] += load(inverse + other) * load(args.displacements + (3 + c) * stride + other);
        team_sums(totals, sums);
        FOR_EACH(c, 3) args.weights[c * stride + node] = sums[c];
        return;
    }
    if (IS_LEADER) {
        sites = args.sites, around.basis = args.basis;
        UNROLL for (int n = 0; n < 12; ++n) pose[n] = args.pose[n];
    }
    FOR_EACH(n, NEIGHBOURS) {
        const int other = args.neighbours[node * NEIGHBOURS + n];
        around.present[n] = other >= 0;
        if (other < 0) continue;
        around.weights[n][3] = inverse[other];
        for (int c = 0; c < 3; ++c)
            around.weights[n][c] =
                args.weights[c * stride + other] + (args.nudges ? inverse[other] * args.nudges[3 * team + c] : 0);
    }
    team_sync();
    const float value =
        estimate(sites, node, pose, &around, args.work + (int64)team * WORK_PLANES * 2 * sites.count, room, sums);
    FOR_EACH(c, 3) {
        const float slope = pose[c] * sums[0] + pose[4 + c] * sums[1] + pose[8 + c] * sums[2];
        args.trail[team].gradient[c] = slope;
        if (args.nudges) continue;
        float* own = args.displacements + c * stride + node;
        own[3 * stride] = lesser(greater(own[0] + args.rate * slope, -args.bound), args.bound);
    }
    if (IS_LEADER) args.trail[team].value = value;
}
