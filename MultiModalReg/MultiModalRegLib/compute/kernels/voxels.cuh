// The two forms that a volume has on the device: as the user stored it, and as a level of a pyramid.

struct Stored {
    const void* voxels;
    int type;  // index into the types of `with_type`
    int size[3];
};

// Calls `work` with the voxels as a pointer to their own type.
template <class Work> INLINE void with_type(const Stored& volume, Work work) {
    switch (volume.type) {
        case 0: return work((const unsigned char*)volume.voxels);
        case 1: return work((const signed char*)volume.voxels);
        case 2: return work((const unsigned short*)volume.voxels);
        case 3: return work((const short*)volume.voxels);
        case 4: return work((const int*)volume.voxels);
        case 5: return work((const float*)volume.voxels);
        default: return work((const double*)volume.voxels);
    }
}

// Whether a position lies in the box that the voxels fill, and the voxel nearest to it.
INLINE Mask nearest_voxel(const int* size, const Real (&ijk)[3], Int& index) {
    Mask inside = splat(0) == 0;
    index = splat(0);
    UNROLL for (int axis = 2; axis >= 0; --axis) {
        inside = inside & (ijk[axis] >= -0.5f) & (ijk[axis] < size[axis] - 0.5f);
        index = index * size[axis] + to_int(clamped(ijk[axis] + 0.5f, 0, size[axis] - 1));
    }
    return inside;
}

// Whether voxels of a row lie in a mask of bytes. Without a mask, all do.
INLINE Mask in_mask(const Stored& mask, const float* ijk_to_mask, Int i, int j, int k) {
    if (!mask.voxels) return splat(0) == 0;
    Real at[3];
    Int index;
    map_point(ijk_to_mask, {to_real(i), splat((float)j), splat((float)k)}, at);
    const Mask inside = nearest_voxel(mask.size, at, index);
    return inside & (gather((const unsigned char*)mask.voxels, index) != 0.f);
}

// Scaled intensities from 0 to BRIGHTEST; a negative voxel is missing. Each size is at least 2.
constexpr int BRIGHTEST = 32767;

struct Level {
    const short* voxels;
    int size[3];
    float frame_to_ijk[12];
};

struct Reading {
    Real value;
    Real slope[3];  // per voxel along i, j and k
    Mask valid;     // inside, with all eight corners present
};

INLINE Mask within(const Level& level, const Real (&ijk)[3]) {
    Mask inside = splat(0) == 0;
    UNROLL for (int axis = 0; axis < 3; ++axis)
        inside = inside & (ijk[axis] >= 0.f) & (ijk[axis] <= level.size[axis] - 1.f);
    return inside;
}

INLINE Reading trilinear(const Level& level, const Real (&ijk)[3]) {
    Real share[3];
    Int index = splat(0);
    UNROLL for (int axis = 2; axis >= 0; --axis) {
        const Int corner = to_int(clamped(ijk[axis], 0, level.size[axis] - 2));
        share[axis] = ijk[axis] - to_real(corner);
        index = index * level.size[axis] + corner;
    }
    Real along[4], rise[4];
    Int signs = splat(0);
    UNROLL for (int edge = 0; edge < 4; ++edge) {
        const Int pair = gather_pair(level.voxels + ((edge >> 1) * level.size[1] + (edge & 1)) * level.size[0], index);
        const Real first = to_real(pair & 0xffff);
        rise[edge] = to_real(pair >> 16) - first;
        along[edge] = first + share[0] * rise[edge];
        signs |= pair;
    }
    const Real near = mix(along[0], along[1], share[1]), far = mix(along[2], along[3], share[1]);
    Reading reading;
    reading.value = mix(near, far, share[2]);
    reading.slope[0] = mix(mix(rise[0], rise[1], share[1]), mix(rise[2], rise[3], share[1]), share[2]);
    reading.slope[1] = mix(along[1] - along[0], along[3] - along[2], share[2]);
    reading.slope[2] = far - near;
    reading.valid = within(level, ijk) & ((signs & (int)0x80008000) == 0);
    return reading;
}

// A team's run of output voxels, as lanes that never straddle a row.
constexpr int RUN = 8192;

template <class Work> INLINE void for_run(int team, int row_length, int rows, Work work) {
    const int padded = (row_length + 7) / 8 * 8;
    const int64 start = (int64)team * RUN;
    const int first_row = start / padded, first_column = start % padded;
    FOR_ITEMS(item, RUN) {
        const int row = first_row + (uint)(first_column + item) / padded, column = (uint)(first_column + item) % padded;
        if (row >= rows) break;
        if (column < row_length) work(row, column);
    }
}
