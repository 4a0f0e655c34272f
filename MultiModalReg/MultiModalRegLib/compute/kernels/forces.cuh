// What the images ask of a grid of nodes: the measure's gradient at each node, and its Gauss-Newton curvature.
//
// The measure is local correlation, in a window of each node's block and its neighbours, plus mutual information.
// With the target's gradient magnitude as a second channel, local correlation is LC2.

constexpr int MOST_TALLIES = 32;
constexpr int TALLY_SAMPLES = 2048;
constexpr float PER_INTENSITY = 1.f / BRIGHTEST;
// The share of each gradient that is taken from the source, which shows where the target's edge will be.
constexpr float SOURCE_SHARE = 0.2f;
// Added to the square of MI's slope as its curvature, so that a flat part of the table allows no long step.
constexpr float LEAST_INFORMATION = 100;

struct Images {
    Blocks blocks;  // the source
    Level targets[2];
    float to_target[12];  // from millimetres along the grid to the targets' voxels
    Local local;
    float local_weight;
    float misfit;  // the least share of a window's variance that is taken for noise; with less, good matches count more
    float window[3];  // the weight of the neighbouring blocks along each axis
    Parzen parzen;
    float parzen_weight;
    int tallies;
    short* seen;      // [channel][member] planes of the warped target; negative where either scan is missing
    float* products;  // planes: each block's sums of the products of 1, the source and the channels
    int* counts;      // [tallies][MAX_CELLS]
    float* slopes;    // [MAX_CELLS]
};

template <int CHANNELS> constexpr int PRODUCTS = (CHANNELS + 2) * (CHANNELS + 3) / 2;

// Reads the target at the members' displaced places. Within a block the displacement is taken to be linear.
template <int CHANNELS> INLINE void warp_block(const Images& images, const Nodes& nodes, const Slopes& field) {
    const Grid& grid = images.blocks.grid;
    const int64 pitch = grid.count;
    Real moved[3], centre[3], along[3][3], sums[PRODUCTS<CHANNELS>] = {};
    UNROLL for (int a = 0; a < 3; ++a) {
        Real edge[3];
        UNROLL for (int c = 0; c < 3; ++c)
            edge[c] = (0.5f * (field.before[a][c] + field.after[a][c]) + (float)(a == c)) * grid.step[a];
        UNROLL for (int r = 0; r < 3; ++r) {
            const float* m = images.to_target + 4 * r;
            along[a][r] = m[0] * edge[0] + m[1] * edge[1] + m[2] * edge[2];
        }
        moved[a] = nodes.ijk[a] * grid.step[a] + field.value[a];
    }
    map_point(images.to_target, moved, centre);
    for_members(images.blocks, [&](int member, const int*, const float* offset) {
        const int64 at = member * pitch + nodes.index;
        Real ijk[3], factors[CHANNELS + 2] = {splat(1.f), to_real(load(images.blocks.own + at))};
        Mask valid = factors[1] >= 0.f;
        if (!any_lane(valid)) return store_first(images.seen + at, splat(-1), LANES);
        UNROLL for (int r = 0; r < 3; ++r)
            ijk[r] = centre[r] + offset[0] * along[0][r] + offset[1] * along[1][r] + offset[2] * along[2][r];
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            factors[2 + c] = intensity_at(images.targets[c], ijk);
            valid = valid & (factors[2 + c] >= 0.f);
            const Int rounded = valid ? to_int(factors[2 + c] + 0.5f) : splat(-1);
            store_first(images.seen + c * images.blocks.members * pitch + at, rounded, LANES);
        }
        UNROLL for (int p = 0; p < CHANNELS + 2; ++p) factors[p] = where(valid, factors[p] * (p ? PER_INTENSITY : 1));
        UNROLL for (int p = 0; p < CHANNELS + 2; ++p)
            UNROLL for (int q = 0; q <= p; ++q) sums[p * (p + 1) / 2 + q] += factors[p] * factors[q];
    });
    UNROLL for (int n = 0; n < PRODUCTS<CHANNELS>; ++n) store(images.products + n * pitch + nodes.index, sums[n]);
}

// One team's part of the joint histogram, from runs of eight voxels that are spread over all members.
OUTLINED void tally_members(const Images& images, int team) {
    TEAM_LOCAL int counts[MAX_CELLS];
    FOR_EACH(c, MAX_CELLS) counts[c] = 0;
    team_sync();
    const int64 runs = (int64)images.blocks.members * images.blocks.grid.count / 8;
    const float apart = (float)runs / (images.tallies * (TALLY_SAMPLES / 8));
    FOR_ITEMS(item, TALLY_SAMPLES) {
        const int run = (team * TALLY_SAMPLES + item) / 8;
        const float jitter = (run * 40503 & 0xffff) / 65536.f;
        const int64 at = lesser((int64)((run + jitter) * apart), runs - 1) * 8 + item % 8;
        const Real seen = to_real(load(images.seen + at));
        count_pair(images.parzen, counts, to_real(load(images.blocks.own + at)), seen, seen >= 0.f);
    }
    team_sync();
    FOR_EACH(c, MAX_CELLS) images.counts[team * MAX_CELLS + c] = counts[c];
}

// MI, and the slopes of one voxel's own term in it.
OUTLINED void tabulate_slopes(const Images& images, float& value) {
    TEAM_LOCAL ParzenRoom room;
    TEAM_LOCAL float pairs;
    parzen_slopes(images.parzen, images.counts, images.tallies, room, images.slopes, value, pairs);
    FOR_ITEMS(c, images.parzen.bins * images.parzen.bins)
        store(images.slopes + c, load(images.slopes + c) * (pairs * BRIGHTEST));
}

INLINE Real window_sum(const Grid& grid, const float* window, const float* at) {
    const int row = grid.size[0], sheet = stride_of(grid, 2);
    const auto along_i = [&](const float* p) { return load(p) + window[0] * (load(p - 1) + load(p + 1)); };
    const auto along_j = [&](const float* p) { return along_i(p) + window[1] * (along_i(p - row) + along_i(p + row)); };
    return along_j(at) + window[2] * (along_j(at - sheet) + along_j(at + sheet));
}

// The best linear prediction of the source in a window. The scales give the source and the prediction unit variance.
template <int CHANNELS> struct Regression {
    Real own_mean, own_scale, means[CHANNELS], scales[CHANNELS];
    Real variance;     // of the target's intensity
    Real correlation;  // negative only against the measure's sign
    Mask rising;       // whether the intensities rise together
    Real structure;    // from 0 where the source is flat to 1
};

template <int CHANNELS> INLINE Regression<CHANNELS> regress(const Images& images, int index) {
    const Grid& grid = images.blocks.grid;
    Real m[PRODUCTS<CHANNELS>];
    UNROLL for (int n = 0; n < PRODUCTS<CHANNELS>; ++n)
        m[n] = window_sum(grid, images.window, images.products + (int64)n * grid.count + index);
    const Real per_count = 1.f / greater(m[0], splat(1e-3f));
    UNROLL for (int n = 1; n < PRODUCTS<CHANNELS>; ++n) m[n] *= per_count;

    const float noise = images.local.noise * PER_INTENSITY, sign = images.local.sign;
    const auto variance_of = [&](Real mean, Real square) {
        return greater(square - mean * mean, Real{}) + noise * noise;
    };
    const Real covariance = m[4] - m[1] * m[3];
    Regression<CHANNELS> fit;
    fit.own_mean = m[1], fit.own_scale = 1.f / square_root(variance_of(m[1], m[2]));
    fit.means[0] = m[3], fit.variance = variance_of(m[3], m[5]);
    fit.rising = covariance >= 0.f;
    fit.structure = 1.f - noise * noise * fit.own_scale * fit.own_scale;
    if constexpr (CHANNELS == 1) {
        fit.scales[0] = (sign ? splat(sign) : fit.rising ? splat(1.f) : splat(-1.f)) / square_root(fit.variance);
        fit.correlation = covariance * fit.scales[0];
    } else {
        const Real shared[2] = {covariance, m[7] - m[1] * m[6]}, squares[2] = {fit.variance, variance_of(m[6], m[9])};
        fit_gains<2>(images.local, shared, squares, m[8] - m[3] * m[6], fit.scales);
        fit.correlation = square_root(greater(fit.scales[0] * shared[0] + fit.scales[1] * shared[1], splat(1e-12f)));
        fit.means[1] = m[6], fit.scales[0] /= fit.correlation, fit.scales[1] /= fit.correlation;
    }
    fit.correlation = clamped(fit.correlation * fit.own_scale, -1, 1);
    return fit;
}

// For each millimetre that a node moves, as means over its members.
struct NodeDerivatives {
    Real force[3];
    Symmetric curvature;
};

template <int CHANNELS>
INLINE NodeDerivatives derivatives_of(const Images& images, int index, const Regression<CHANNELS>& fit) {
    const Blocks& blocks = images.blocks;
    const int64 pitch = blocks.grid.count, channel = blocks.members * pitch;
    const Real agreeing = greater(fit.correlation, Real{});
    // The slope of the logarithm of what is left unexplained, scaled to one where that is a half.
    const Real left = mix(1.f - agreeing * agreeing, splat(1.f), splat(images.misfit));
    const Real trust = agreeing / left * (0.5f * (1 + images.misfit) * images.local_weight / blocks.members);
    const Real own_scale = SOURCE_SHARE * fit.own_scale * (images.local.sign ? splat(1.f) : agreeing);
    const float parzen_weight = images.parzen_weight / blocks.members, per_bin = bins_per_intensity(images.parzen);
    float per_mm[3];
    UNROLL for (int a = 0; a < 3; ++a) per_mm[a] = 0.5f * PER_INTENSITY * blocks.block[a] / blocks.grid.step[a];
    NodeDerivatives sums = {};
    for_members(blocks, [&](int member, const int* place, const float*) {
        const short *own = blocks.own + member * pitch + index, *seen = images.seen + member * pitch + index;
        const Mask valid = load(seen) >= 0;
        const Sides sides = sides_of(blocks, place);
        Real miss = (to_real(load(own)) * PER_INTENSITY - fit.own_mean) * fit.own_scale, rise[3], slope[3];
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            const Real centred = to_real(load(seen + c * channel)) * PER_INTENSITY - fit.means[c];
            miss -= fit.correlation * fit.scales[c] * centred;
        }
        UNROLL for (int a = 0; a < 3; ++a) {
            const Mask both = valid & ((load(seen + sides.before[a]) | load(seen + sides.after[a])) >= 0);
            const auto gradient = [&](const short* at) {
                return where(both, to_real(load(at + sides.after[a]) - load(at + sides.before[a]))) * per_mm[a];
            };
            rise[a] = gradient(seen);
            Real predicted = fit.scales[0] * rise[a];
            if constexpr (CHANNELS == 2) predicted += fit.scales[1] * gradient(seen + channel);
            slope[a] = (1 - SOURCE_SHARE) * predicted + own_scale * gradient(own);
        }
        Real weight = trust, pull = {};
        if (parzen_weight) {
            const Int row = to_int(to_real(load(own)) * per_bin + 1.5f);
            const Int cell = row * images.parzen.bins + to_int(to_real(load(seen)) * per_bin + 1.f);
            pull = gather(images.slopes, valid ? cell : splat(0));
            weight += parzen_weight * fit.variance * (pull * pull + LEAST_INFORMATION);
        }
        UNROLL for (int a = 0; a < 3; ++a) sums.force[a] += trust * miss * slope[a] + parzen_weight * pull * rise[a];
        add_outer(sums.curvature, weight, slope);
    });
    return sums;
}
