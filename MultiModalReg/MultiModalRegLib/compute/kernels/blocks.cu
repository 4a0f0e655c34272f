// A scan on a grid of nodes. Each node has a block of voxels, its members.

struct Blocks {
    Grid grid;
    int block[3];
    int members;
    float apart[3];  // the members, in steps of the grid; they fill their node's cell, or sample its middle
    short* own;  // [members] planes of the source's intensities; the outermost nodes have none
};

// Calls `work(member, offset)` with each member's offset from its node, in steps of the grid.
template <class Work> INLINE void for_members(const Blocks& blocks, Work work) {
    const int* block = blocks.block;
    const float* apart = blocks.apart;
    for (int k = 0, member = 0; k < block[2]; ++k)
        for (int j = 0; j < block[1]; ++j)
            for (int i = 0; i < block[0]; ++i, ++member) {
                const int place[3] = {i, j, k};
                const float offset[3] = {(i - 0.5f * (block[0] - 1)) * apart[0], (j - 0.5f * (block[1] - 1)) * apart[1],
                                         (k - 0.5f * (block[2] - 1)) * apart[2]};
                work(member, place, offset);
            }
}

// The members next to one, along each axis, as offsets into planes of members.
struct Sides {
    int64 before[3], after[3];
};

INLINE Sides sides_of(const Blocks& blocks, const int* place) {
    Sides sides;
    int64 apart = blocks.grid.count;
    UNROLL for (int a = 0; a < 3; ++a) {
        const int64 around = stride_of(blocks.grid, a) - (blocks.block[a] - 1) * apart;
        sides.before[a] = place[a] ? -apart : -around;
        sides.after[a] = place[a] + 1 < blocks.block[a] ? apart : around;
        apart *= blocks.block[a];
    }
    return sides;
}

// A level's intensity anywhere in the box that its voxels fill, or -1.
INLINE Real intensity_at(const Level& level, const Real (&ijk)[3]) {
    Real inside[3], beyond = {};
    UNROLL for (int a = 0; a < 3; ++a) {
        inside[a] = clamped(ijk[a], 0, level.size[a] - 1);
        beyond = greater(beyond, magnitude(ijk[a] - inside[a]));
    }
    const Reading reading = trilinear(level, inside);
    return reading.valid & (beyond <= 0.5f) ? reading.value : splat(-1.f);
}

struct FillBlocks {
    Blocks blocks;
    Level source;
    float to_source[12];
};

KERNEL(fill_blocks, FillBlocks) {
    const Grid grid = args.blocks.grid;
    for_nodes(grid, team, [&](const Nodes& nodes) {
        Mask inner = splat(0) == 0;
        UNROLL for (int a = 0; a < 3; ++a) inner = inner & nodes.before[a] & nodes.after[a];
        for_members(args.blocks, [&](int member, const int*, const float* offset) {
            Real place[3], ijk[3];
            UNROLL for (int a = 0; a < 3; ++a) place[a] = nodes.ijk[a] + offset[a];
            map_point(args.to_source, place, ijk);
            const Real value = intensity_at(args.source, ijk);
            short* out = args.blocks.own + (int64)member * grid.count + nodes.index;
            store_first(out, inner & (value >= 0.f) ? to_int(value + 0.5f) : splat(-1), LANES);
        });
    });
}
