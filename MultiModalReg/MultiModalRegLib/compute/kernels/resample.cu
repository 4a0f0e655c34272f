// Resamples stored voxels onto another grid, keeping their type.

struct Resample {
    Stored source;
    int order;  // 0 nearest, 1 linear, 3 cubic
    float out_to_source[12];
    Field field;
    float out_to_lattice[12];
    float shift_to_source[12];
    float padding;  // NaN for none
    double fill;
    float lowest;  // of the voxel type, as far as a float holds it
    float highest;
    void* out;
    int size[3];
    int first_slice;
};

// Linear or Catmull-Rom interpolation, repeating the edge. A missing neighbour counts as the nearest voxel.
template <int TAPS, class T>
INLINE Real interpolated(const T* voxels, const int* size, const Real (&ijk)[3], Real nearest, float padding) {
    Real weights[3][TAPS];
    Int offsets[3][TAPS];
    UNROLL for (int axis = 0; axis < 3; ++axis) {
        const int stride = axis == 0 ? 1 : axis == 1 ? size[0] : size[0] * size[1];
        const Real place = clamped(ijk[axis], 0, size[axis] - 1);
        const Int corner = to_int(place);
        const Real t = place - to_real(corner), u = 1.f - t;
        Real* w = weights[axis];
        if constexpr (TAPS == 2) {
            w[0] = u, w[1] = t;
        } else {
            w[0] = -0.5f * t * u * u, w[1] = u * (1.f + t - 1.5f * t * t);
            w[3] = -0.5f * u * t * t, w[2] = t * (1.f + u - 1.5f * u * u);
        }
        UNROLL for (int tap = 0; tap < TAPS; ++tap)
            offsets[axis][tap] = lesser(greater(corner + (tap + 1 - TAPS / 2), splat(0)), splat(size[axis] - 1)) * stride;
    }
    // Differences from the nearest voxel keep flat regions exact.
    Real sum = {};
    for (int line = 0; line < TAPS * TAPS; ++line) {
        const Int start = offsets[2][line / TAPS] + offsets[1][line % TAPS];
        Real along = {};
        UNROLL for (int tap = 0; tap < TAPS; ++tap) {
            const Real value = gather(voxels, start + offsets[0][tap]);
            along += where((value - value == 0.f) & (value != padding), weights[0][tap] * (value - nearest));
        }
        sum += weights[2][line / TAPS] * weights[1][line % TAPS] * along;
    }
    return sum;
}

template <class T> INLINE void resample_lanes(const Resample& args, const T* voxels, const Real (&ijk)[3], T* out, int count) {
    Int index;
    Mask inside = nearest_voxel(args.source.size, ijk, index);
    Real change = {}, value = {};
    if (args.order && any_lane(inside)) {
        const Real nearest = gather(voxels, index);
        change = args.order == 1 ? interpolated<2>(voxels, args.source.size, ijk, nearest, args.padding)
                                 : interpolated<4>(voxels, args.source.size, ijk, nearest, args.padding);
        change = where((nearest - nearest == 0.f) & (nearest != args.padding), change);
        value = nearest + change;
        if (T(0.5f) == 0) value = clamped(value + (value < 0.f ? splat(-0.5f) : splat(0.5f)), args.lowest, args.highest);
    }
    const T fill = args.fill;
    // An unchanged voxel is copied, since a float cannot hold every value of every type.
    for (int lane = 0; lane < lesser(count, LANES); ++lane)
        out[lane] = !lane_of(inside, lane) ? fill : lane_of(change, lane) == 0 ? voxels[lane_of(index, lane)] : (T)lane_of(value, lane);
}

template <class T> INLINE T* same_type(const T*, void* memory) { return (T*)memory; }

KERNEL(resample, Resample) {
    for_run(team, args.size[0], args.size[1] * args.size[2], [&](int row, int column) {
        const float j = row % args.size[1], k = args.first_slice + row / args.size[1];
        Real ijk[3];
        map_point(args.out_to_source, {to_real(items(column)), splat(j), splat(k)}, ijk);
        if (args.field.coefficients)
            for (int lane = 0; lane < LANES; ++lane) {
                const float point[3] = {(float)(column + lane), j, k};
                float place[3], shift[3];
                map_one(args.out_to_lattice, point, place);
                displacement<false>(args.field, place, shift, nullptr);
                UNROLL for (int axis = 0; axis < 3; ++axis) lane_of(ijk[axis], lane) += dot<3>(args.shift_to_source + 4 * axis, shift);
            }
        with_type(args.source, [&](auto* voxels) {
            auto* out = same_type(voxels, args.out) + (int64)row * args.size[0] + column;
            resample_lanes(args, voxels, ijk, out, args.size[0] - column);
        });
    });
}
