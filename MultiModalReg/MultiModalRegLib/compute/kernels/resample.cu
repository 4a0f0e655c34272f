// Resamples stored voxels onto another grid, keeping their type.

struct Resample {
    Stored source;
    int order;  // 0 nearest, 1 linear, 3 cubic
    float out_to_source[12];
    Warp warp;  // a B-spline or a linear field, if it has any vectors
    float out_to_lattice[12];
    float shift_to_source[12];
    const double* places;  // if not null, the source's ijk for each voxel of `out`, in place of the four fields above
    float padding;  // NaN for none
    double fill;
    float lowest;  // of the voxel type, as far as a float holds it
    float highest;
    void* out;
    int size[3];
    int first_slice;
    int64 ahead;  // from a voxel of the source to one that a later row will be the first to read
};

// Where a lane's interpolation reads and with which weights. The taps stay inside the volume, so that all lanes
// step through them alike, and the weight of a tap beyond the edge goes to the edge.
template <int TAPS> struct Footing {
    Int start;
    Real weights[3][TAPS];
};

// Linear or Catmull-Rom.
template <int TAPS> INLINE void find_footing(const int* size, const Real (&ijk)[3], Footing<TAPS>& footing) {
    footing.start = splat(0);
    UNROLL for (int axis = 2; axis >= 0; --axis) {
        const Real place = clamped(ijk[axis], 0, size[axis] - 1);
        const Int corner = to_int(place);
        const Int first = greater(lesser(corner + (1 - TAPS / 2), splat(size[axis] - TAPS)), splat(0));
        footing.start = footing.start * size[axis] + first;
        Real* weights = footing.weights[axis];
        if constexpr (TAPS == 2) {
            weights[1] = place - to_real(first), weights[0] = 1.f - weights[1];
        } else {
            const Real t = place - to_real(corner), u = 1.f - t;
            const Real w[4] = {-0.5f * t * u * u, u * (1.f + t - 1.5f * t * t), t * (1.f + u - 1.5f * u * u),
                               -0.5f * u * t * t};
            UNROLL for (int slot = 0; slot < 4; ++slot) weights[slot] = Real{};
            for (int tap = 0; tap < 4; ++tap) {
                const Int at = lesser(greater(corner + (tap - 1), splat(0)), splat(size[axis] - 1)) - first;
                UNROLL for (int slot = 0; slot < 4; ++slot) weights[slot] += where(at == slot, w[tap]);
            }
        }
    }
}

// A linear field's displacement at each lane's position.
INLINE void linear_displacements(const Warp& warp, const Real (&ijk)[3], Real (&value)[3]) {
    const int* size = warp.field.size;
    Footing<2> footing;
    find_footing(size, ijk, footing);
    Int unused;
    const Mask inside = nearest_voxel(size, ijk, unused) | (splat(warp.repeats_edge) != 0);
    UNROLL for (int c = 0; c < 3; ++c) value[c] = Real{};
    for (int line = 0; line < 4; ++line) {
        const int j = line % 2, k = line / 2;
        const int64 row = ((int64)lesser(k, size[2] - 1) * size[1] + lesser(j, size[1] - 1)) * size[0];
        const float *first = warp.field.coefficients + 3 * row, *second = first + 3 * lesser(1, size[0] - 1);
        const Real share = where(inside, footing.weights[2][k] * footing.weights[1][j]);
        UNROLL for (int c = 0; c < 3; ++c) {
            const Real ends[2] = {gather(first + c, 3 * footing.start), gather(second + c, 3 * footing.start)};
            value[c] += share * mix(ends[0], ends[1], footing.weights[0][1]);
        }
    }
}

// The voxels at `at` and `step` further, where `step` is 1 or, in a volume one voxel wide, 0.
template <class T> INLINE void gather_two(const T* base, Int at, int step, Real& first, Real& second) {
    if constexpr (sizeof(T) == 2) {
        if (step) {
            const Int pair = gather_pair((const short*)base, at);
            const int kept = T(-1) < 0 ? -1 : 0xffff;
            first = to_real(pair << 16 >> 16 & kept), second = to_real(pair >> 16 & kept);
        } else {
            first = second = gather(base, at);
        }
    } else if (sizeof(T) == 4 && step) {
        Int words[2];
        gather_words(base, at, words[0], words[1]);
        constexpr bool WHOLE = T(0.5f) == 0;
        first = WHOLE ? to_real(words[0]) : from_bits(words[0]);
        second = WHOLE ? to_real(words[1]) : from_bits(words[1]);
    } else {
        first = gather(base, at), second = gather(base + step, at);
    }
}

// The interpolated value less the nearest voxel, which keeps flat regions exact. A missing neighbour counts as that
// voxel.
template <int TAPS, class T>
INLINE Real change_from(Real nearest, const T* voxels, const int* size, const Footing<TAPS>& footing, float padding) {
    Real sum = {};
    for (int line = 0; line < TAPS * TAPS; ++line) {
        const int j = line % TAPS, k = line / TAPS;
        const T* row = voxels + ((int64)lesser(k, size[2] - 1) * size[1] + lesser(j, size[1] - 1)) * size[0];
        Real along = {};
        for (int i = 0; i < TAPS; i += 2) {
            Real values[2];
            gather_two(row + lesser(i, size[0] - 1), footing.start, i + 1 < size[0], values[0], values[1]);
            UNROLL for (int n = 0; n < 2; ++n) {
                Mask present = values[n] != padding;
                if (T(0.5f) != 0) present = present & (values[n] - values[n] == 0.f);
                along += where(present, footing.weights[0][i + n] * (values[n] - nearest));
            }
        }
        sum += footing.weights[2][k] * footing.weights[1][j] * along;
    }
    return sum;
}

template <class T> INLINE T* same_type(const T*, void* memory) { return (T*)memory; }

// Writes each lane's value. An unchanged voxel of a type that a float cannot hold is copied.
template <class T>
INLINE void write_lanes(const Resample& args, const T* voxels, Int index, Mask inside, Real nearest, Real change,
                        T* out, int count) {
    constexpr bool WHOLE = T(0.5f) == 0;
    Real value = change == 0.f ? nearest : nearest + change;
    if (WHOLE) value = clamped(value + (value < 0.f ? splat(-0.5f) : splat(0.5f)), args.lowest, args.highest);
    const T fill = args.fill;
    if constexpr (sizeof(T) == 2) {
        store_first((short*)out, inside ? to_int(value) : splat((int)fill), count);
    } else if (sizeof(T) == 1 && count >= LANES) {
        const Int whole = inside ? to_int(value) : splat((int)fill);
        FOR_LANES(lane) out[lane] = lane_of(whole, lane);
    } else if (sizeof(T) == 4 && !WHOLE && count >= LANES) {
        store((float*)out, inside ? value : splat((float)fill));
    } else if (sizeof(T) == 4 && count >= LANES) {
        Int exact = {};
        FOR_LANES(lane) lane_of(exact, lane) = voxels[(uint)lane_of(index, lane)];
        store((int*)out, inside ? (change == 0.f ? exact : to_int(value)) : splat((int)fill));
    } else if (count >= LANES && !any_lane((change == 0.f) | (inside == 0))) {
        FOR_LANES(lane) out[lane] = lane_of(value, lane);
    } else {
        for (int lane = 0; lane < lesser(count, LANES); ++lane)
            out[lane] = !lane_of(inside, lane)       ? fill
                        : lane_of(change, lane) == 0 ? voxels[lane_of(index, lane)]
                                                     : (T)lane_of(value, lane);
    }
}

KERNEL(resample, Resample) {
    const int* size = args.source.size;
    int known = -1;
    float j, k;
    for_run(team, args.size[0], args.size[1] * args.size[2], [&](int row, int column) {
        if (row != known) known = row, j = row % args.size[1], k = args.first_slice + row / args.size[1];
        const Real point[3] = {to_real(items(column)), splat(j), splat(k)};
        Real ijk[3];
        map_point(args.out_to_source, point, ijk);
        if (args.places) {
            FOR_LANES(lane) {
                const double* place = args.places + 3 * (row * args.size[0] + lesser(column + lane, args.size[0] - 1));
                UNROLL for (int axis = 0; axis < 3; ++axis) lane_of(ijk[axis], lane) = place[axis];
            }
        } else if (args.warp.field.coefficients) {
            Real place[3], shift[3];
            map_point(args.out_to_lattice, point, place);
            if (args.warp.kind == WARP_SPLINE) displacements(args.warp.field, place, shift);
            else linear_displacements(args.warp, place, shift);
            UNROLL for (int axis = 0; axis < 3; ++axis) {
                const float* m = args.shift_to_source + 4 * axis;
                ijk[axis] += m[0] * shift[0] + m[1] * shift[1] + m[2] * shift[2];
            }
        }
        Int index;
        const Mask inside = nearest_voxel(size, ijk, index);
        const int order = any_lane(inside) ? args.order : -1;
        Footing<2> linear;
        Footing<4> cubic;
        if (order == 1) find_footing(size, ijk, linear);
        if (order == 3) find_footing(size, ijk, cubic);
        with_type(args.source, [&](auto* voxels) {
            Real nearest = {}, change = {};
            prefetch(voxels + lane_of(index, 0) + args.ahead);
            if (order >= 0) nearest = gather(voxels, index);
            if (order == 1) change = change_from(nearest, voxels, size, linear, args.padding);
            if (order == 3) change = change_from(nearest, voxels, size, cubic, args.padding);
            change = where((nearest - nearest == 0.f) & (nearest != args.padding), change);
            auto* out = same_type(voxels, args.out) + (int64)row * args.size[0] + column;
            write_lanes(args, voxels, index, inside, nearest, change, out, args.size[0] - column);
        });
    });
}
