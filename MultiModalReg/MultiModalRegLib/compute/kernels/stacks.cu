// Voxel-wise measures: a cost of the stack of intensities that all views show at one point.

constexpr int MAX_STACK = 32;

constexpr int STACK_VARIANCE = 0;
constexpr int STACK_DEVIATION = 1;
constexpr int STACK_PRODUCT = 2;
constexpr int STACK_ENTROPY = 3;

// A view in a stack. Its intensities count as (intensity - mean) * gain.
struct Member {
    int level;
    float pose[12];  // from the samples' frame to the level's
    float mean;
    float gain;
};

// The samples of one view's overlap, and the views that are read there, beginning with that one.
struct Stack {
    int source;
    int first_member;
    int members;
};

// The sums of m times the cost, of the cost, and of one over the points where m > 1 views meet; then the first sum's
// derivative with respect to the first member's pose, in the steps of `take_step`.
constexpr int STACK_SUMS = 9;

struct Stacks {
    const Samples* sources;
    const Level* levels;
    const Member* members;
    const Stack* stacks;
    int kind;
    float window;  // the standard deviation of the entropy's Parzen window
    int chunks;
    float* sums;  // [stack][chunk][STACK_SUMS]
};

// The cost of a stack, and its derivative with respect to the first value. `shown` is 1 for a value that counts.
INLINE Real stack_cost(const Stacks& args, const Real* values, const Real* shown, int length, Real count, Real& slope) {
    Real mean = {}, cost = {};
    for (int a = 0; a < length; ++a) mean += shown[a] * values[a] / count;
    slope = Real{};
    if (args.kind == STACK_PRODUCT) {
        slope = splat(-1.f);
        for (int a = 1; a < length; ++a) slope *= shown[a] != 0.f ? values[a] : splat(1.f);
        return slope * values[0];
    }
    const float sharpness = 1 / (args.window * args.window);
    for (int a = 0; a < length; ++a) {
        const Real off = values[a] - mean, share = shown[a] / count, own = (a == 0) * 1.f - 1.f / count;
        if (args.kind == STACK_VARIANCE) {
            cost += share * off * off;
            slope += share * 2.f * off * own;
        } else if (args.kind == STACK_DEVIATION) {
            cost += share * magnitude(off);
            slope += share * (off < 0.f ? -own : own);
        } else {
            Real density = splat(1e-30f), change = {};
            for (int b = 0; b < length; ++b) {
                const Real gap = values[a] - values[b], weight = shown[b] * exponential(-0.5f * sharpness * gap * gap);
                density += weight;
                change -= weight * gap * (sharpness * ((a == 0) - (b == 0)));
            }
            cost -= share * logarithm(density / count);
            slope -= share * change / density;
        }
    }
    return cost;
}

// One team for each chunk of each stack.
KERNEL(stacks, Stacks) {
    const Stack stack = args.stacks[team / args.chunks];
    const Samples samples = args.sources[stack.source];
    const int start = team % args.chunks * CHUNK;
    TEAM_LOCAL float to_ijk[MAX_STACK][12];
    const Member* members = args.members + stack.first_member;
    FOR_EACH(a, stack.members) compose(args.levels[members[a].level].frame_to_ijk, members[a].pose, to_ijk[a]);
    team_sync();
    Real sums[STACK_SUMS] = {};
    FOR_ITEMS(item, lesser(CHUNK, samples.count - start)) {
        const float* at = samples.planes + start + item;
        const Real point[3] = {load(at), load(at + samples.count), load(at + 2 * samples.count)};
        Real values[MAX_STACK], shown[MAX_STACK], count = {}, rise[3] = {}, slope;
        for (int a = 0; a < stack.members; ++a) {
            Real ijk[3];
            map_point(to_ijk[a], point, ijk);
            const Reading reading = trilinear(args.levels[members[a].level], ijk);
            values[a] = where(reading.valid, (reading.value - members[a].mean) * members[a].gain);
            count += shown[a] = where(reading.valid, splat(1.f));
            if (a == 0)
                UNROLL for (int n = 0; n < 9; ++n) rise[n % 3] += to_ijk[0][n / 3 * 4 + n % 3] * reading.slope[n / 3];
        }
        const Mask met = (shown[0] != 0.f) & (count > 1.f);
        const Real cost = where(met, stack_cost(args, values, shown, stack.members, greater(count, splat(1.f)), slope));
        sums[0] += count * cost;
        sums[1] += cost;
        sums[2] += where(met, splat(1.f));
        const Real pull = count * slope * members[0].gain;
        UNROLL for (int a = 0; a < 3; ++a) {
            const int b = (a + 1) % 3, c = (a + 2) % 3;
            sums[3 + a] += where(met, pull * rise[a]);
            sums[6 + a] += where(met, pull * (point[b] * rise[c] - point[c] * rise[b]) / samples.radius);
        }
    }
    team_sums(sums, args.sums + team * STACK_SUMS);
}
