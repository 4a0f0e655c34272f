// Compounds many views by one backward warp.

constexpr int MAX_VIEWS = 256;
constexpr int BRICK = 16;

constexpr int BLEND_FEATHER = 0;
constexpr int BLEND_SELECTION = 1;
constexpr int BLEND_MEAN = 2;
constexpr int BLEND_MEDIAN = 3;
constexpr int BLEND_MAXIMUM = 4;
constexpr int BLEND_MINIMUM = 5;
constexpr int BLEND_GEOMETRIC = 6;
constexpr int BLEND_INCIDENCE = 7;
constexpr int BLEND_COVERAGE = 8;

// A displacement of the output's voxels, before a layer's matrices take them.
struct LayerBend {
    Field field;  // without coefficients for a rigid layer
    float out_to_lattice[12];
    float shift_to_out[12];
    float reach;  // no voxel moves farther
    Stored reached;  // bytes: where voxels may be moved into the fan, which spares the field elsewhere; null for all
    float out_to_reached[12];
};

// The frame of the three coarse levels, which share one grid, is the output's voxel indices.
struct Layer {
    Stored source;
    LayerBend bend;
    float out_to_source[12];
    float padding;           // NaN for none
    Level fan;               // a clearance; null voxels for a layer without a fan, which can only be averaged or ranked
    const short* clear;      // the clearance of the fan without its skin and shadows
    const short* echoes;     // smoothed intensities; null if the beam's origin is unknown
    float cell_to_beam[12];  // to millimetres from the origin
    float slope_to_beam[12];
};

struct Compound {
    const Layer* layers;
    int count;
    int blend;
    float fill;
    Stored out;
};

INLINE Real exponential(Real value) {
    const Real twos = clamped(value * 1.44269504f, -126, 126);
    const Int whole = to_int(twos + 127.5f);
    const Real x = (twos - to_real(whole - 127)) * 0.69314718f;
    const Real series =
        1.f + x * (1.f + x * (0.5f + x * (1.f / 6 + x * (1.f / 24 + x * (1.f / 120 + x * (1.f / 720))))));
    return series * from_bits(whole << 23);
}

// Whether a layer's box can reach into the brick around a point.
INLINE bool touches(const Layer& layer, const float (&centre)[3]) {
    for (int axis = 0; axis < 3; ++axis) {
        const float* m = layer.out_to_source + 4 * axis;
        const float place = m[0] * centre[0] + m[1] * centre[1] + m[2] * centre[2] + m[3];
        const float reach = (magnitude(m[0]) + magnitude(m[1]) + magnitude(m[2])) * (BRICK / 2 + layer.bend.reach) + 1;
        if (place < -reach || place > layer.source.size[axis] - 1 + reach) return false;
    }
    return true;
}

INLINE void bend_point(const LayerBend& bend, Real (&point)[3]) {
    if (!bend.field.coefficients) return;
    Real place[3], shift[3];
    map_point(bend.out_to_lattice, point, place);
    displacements(bend.field, place, shift);
    map_point(bend.shift_to_out, shift, place);
    UNROLL for (int axis = 0; axis < 3; ++axis) point[axis] += place[axis];
}

// Trilinear interpolation among the measured voxels. In the fan's `interior`, the padding value is an echo.
INLINE Real measured_value(const Layer& layer, const Real (&ijk)[3], Mask interior, Mask& present) {
    const int* size = layer.source.size;
    Real share[3], corners[8], sum = {}, total = {};
    Int index = splat(0);
    UNROLL for (int axis = 2; axis >= 0; --axis) {
        const Real place = clamped(ijk[axis], 0, size[axis] - 1);
        const Int corner = lesser(to_int(place), splat(size[axis] - 2));
        share[axis] = place - to_real(corner);
        index = index * size[axis] + corner;
    }
    with_type(layer.source, [&](auto* voxels) {
        for (int c = 0; c < 8; ++c)
            corners[c] = gather(voxels + ((c >> 2) * size[1] + (c >> 1 & 1)) * size[0] + (c & 1), index);
    });
    UNROLL for (int c = 0; c < 8; ++c) {
        const Mask measured = (corners[c] - corners[c] == 0.f) & ((corners[c] != layer.padding) | interior);
        Real weight = splat(1.f);
        UNROLL for (int axis = 0; axis < 3; ++axis) weight *= c >> axis & 1 ? share[axis] : 1.f - share[axis];
        sum += where(measured, weight * corners[c]);
        total += where(measured, weight);
    }
    present = present & (total >= 0.5f);
    return where(present, sum / total);
}

// A view fades toward the edge of its fan, and its shadows count only where no other view is clear.
INLINE Real feather(Real fan_cells, Real clear_cells) {
    const Real edge = greater(fan_cells - 0.7f, Real{}), clear = greater(clear_cells - 0.7f, Real{});
    return clear * clear + 1e-3f * edge * edge + 1e-6f;
}

// The squared cosine between the beam and the normal of the interface, and a little for where there is none.
INLINE Real incidence(const Layer& layer, const Real (&cell)[3], const Real (&slope)[3]) {
    Real beam[3], normal[3], along = {}, beam_square = {}, normal_square = {};
    map_point(layer.cell_to_beam, cell, beam);
    map_point(layer.slope_to_beam, slope, normal);
    UNROLL for (int axis = 0; axis < 3; ++axis) {
        along += beam[axis] * normal[axis];
        beam_square += beam[axis] * beam[axis];
        normal_square += normal[axis] * normal[axis];
    }
    return 0.05f + along * along / (beam_square * normal_square + 1e-12f);
}

// Absent values are NaN, which no comparison counts.
INLINE Real median(const Real* values, int length, Real count) {
    Real middle = {};
    for (int a = 0; a < length; ++a) {
        Real rank = {};
        for (int b = 0; b < length; ++b)
            rank += where(b < a ? values[b] <= values[a] : values[b] < values[a], splat(1.f));
        const Real off = magnitude(2.f * rank - (count - 1.f));
        middle += where((values[a] == values[a]) & (off < 1.5f), values[a] * (1.f - 0.5f * off));
    }
    return middle;
}

// One team for each brick of the output.
KERNEL(compound, Compound) {
    TEAM_LOCAL int near[MAX_VIEWS];
    TEAM_LOCAL int near_count;
    const int *size = args.out.size, across = (size[0] + BRICK - 1) / BRICK, down = (size[1] + BRICK - 1) / BRICK;
    const int corner[3] = {team % across * BRICK, team / across % down * BRICK, team / across / down * BRICK};
    const float half = (BRICK - 1) / 2.f, centre[3] = {corner[0] + half, corner[1] + half, corner[2] + half};
    FOR_EACH(n, args.count) near[n] = touches(args.layers[n], centre);
    team_sync();
    if (IS_LEADER) {
        int found = 0;
        for (int n = 0; n < args.count; ++n)
            if (near[n]) near[found++] = n;
        near_count = found;
    }
    team_sync();
    const int blend = args.blend;
    FOR_ITEMS(item, BRICK * BRICK * BRICK) {
        const int i = corner[0] + item % BRICK, j = corner[1] + item / BRICK % BRICK,
                  k = corner[2] + item / (BRICK * BRICK);
        if (i >= size[0] || j >= size[1] || k >= size[2]) continue;
        Real values[MAX_VIEWS], result = {}, total = {};
        int length = 0;
        for (int n = 0; n < near_count; ++n) {
            const Layer& layer = args.layers[near[n]];
            Real point[3] = {to_real(items(i)), splat((float)j), splat((float)k)};
            Real ijk[3], cell[3], fan_cells = {}, weight = splat(1.f);
            Int nearest;
            if (!any_lane(in_mask(layer.bend.reached, layer.bend.out_to_reached, items(i), j, k))) continue;
            bend_point(layer.bend, point);
            map_point(layer.out_to_source, point, ijk);
            Mask present = nearest_voxel(layer.source.size, ijk, nearest);
            if (!any_lane(present)) continue;
            Level coarse = layer.fan;
            if (coarse.voxels) {
                map_point(coarse.frame_to_ijk, point, cell);
                fan_cells = trilinear(coarse, cell).value / (float)CLEARANCE_STEPS;
            }
            Real value = measured_value(layer, ijk, fan_cells >= 2.f, present);
            if (!any_lane(present)) continue;
            if (blend == BLEND_FEATHER || (blend == BLEND_INCIDENCE && layer.echoes)) {
                coarse.voxels = blend == BLEND_FEATHER ? layer.clear : layer.echoes;
                const Reading reading = trilinear(coarse, cell);
                weight = blend == BLEND_FEATHER ? feather(fan_cells, reading.value / (float)CLEARANCE_STEPS)
                                                : incidence(layer, cell, reading.slope);
            }
            if (blend == BLEND_GEOMETRIC) value = logarithm(greater(value, splat(1e-30f)));
            const Mask first = present & (total == 0.f);
            if (blend == BLEND_SELECTION) result = first ? value : result;
            else if (blend == BLEND_MAXIMUM) result = first | (present & (value > result)) ? value : result;
            else if (blend == BLEND_MINIMUM) result = first | (present & (value < result)) ? value : result;
            else if (blend == BLEND_MEDIAN) values[length++] = present ? value : from_bits(splat(0x7fc00000));
            else result += where(present, weight * value);
            total += where(present, weight);
        }
        if (blend == BLEND_MEDIAN) result = median(values, length, total);
        else if (blend == BLEND_COVERAGE) result = total;
        else if (blend == BLEND_GEOMETRIC) result = exponential(result / total);
        else if (blend == BLEND_FEATHER || blend == BLEND_MEAN || blend == BLEND_INCIDENCE) result /= total;
        result = total > 0.f ? result : splat(args.fill);
        if (args.out.type < 5) result += result < 0.f ? splat(-0.5f) : splat(0.5f);
        with_type(args.out, [&](auto* voxels) {
            auto* out = same_type(voxels, (void*)args.out.voxels) + ((int64)k * size[1] + j) * size[0] + i;
            for (int lane = 0; lane < lesser(size[0] - i, LANES); ++lane) out[lane] = lane_of(result, lane);
        });
    }
}
