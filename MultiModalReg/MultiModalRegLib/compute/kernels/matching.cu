// The discrete search: every block is compared at every whole-voxel shift, and neighbours then agree on one each.

constexpr int DESCRIPTOR = 4;

struct Describe {
    Blocks blocks;
    const short* other;  // the other scan's members; where it is missing, any match would be chance
    float noise;         // a step in intensity below this is no edge
    float* out;          // [member][DESCRIPTOR] planes
};

// The direction of each voxel's edge, as a vector whose length tends to one, and the square of that length.
KERNEL(describe, Describe) {
    const Grid grid = args.blocks.grid;
    for_indices(grid, team, [&](int index) {
        for_members(args.blocks, [&](int member, const int* place, const float*) {
            const short* own = args.blocks.own + (int64)member * grid.count + index;
            const Int present = load(own) | load(args.other + (own - args.blocks.own));
            const Sides sides = sides_of(args.blocks, place);
            Real rise[3], square = {};
            UNROLL for (int a = 0; a < 3; ++a) {
                const Int before = load(own + sides.before[a]), after = load(own + sides.after[a]);
                rise[a] = where((before | present | after) >= 0, 0.5f * to_real(after - before));
                square += rise[a] * rise[a];
            }
            const Real scale = 1.f / square_root(square + args.noise * args.noise);
            float* out = args.out + (int64)member * DESCRIPTOR * grid.count + index;
            UNROLL for (int a = 0; a < 3; ++a) store(out + a * grid.count, rise[a] * scale);
            store(out + 3 * grid.count, square * scale * scale);
        });
    });
}

constexpr float LIKENESS_STEPS = 32000;

struct Shifts {
    int reach[3];  // in voxels, each way
    int count;
    short* likeness;  // [node / 8][shift][node % 8], in steps of 1 / LIKENESS_STEPS
};

INLINE short* likeness_of(const Shifts& shifts, int index) {
    return shifts.likeness + (int64)(index / 8) * shifts.count * 8 + index % 8;
}

struct Compare {
    Blocks blocks;
    const float* source;  // descriptors
    const float* target;
    Shifts shifts;
};

// A shift in voxels along one axis, as whole nodes and the place within a block that it takes the first member to.
struct Offset {
    int nodes, place;
};

INLINE Offset offset_of(int shift, int block) {
    const int nodes = (shift >= 0 ? shift : shift - block + 1) / block;
    return {nodes, shift - nodes * block};
}

INLINE Offset advanced(Offset offset, int members, int block) {
    const int over = offset.place + members >= block;
    return {offset.nodes + over, offset.place + members - over * block};
}

// Edges are alike if they are parallel, whichever side is the brighter. Unrelated ones give zero on average.
INLINE Real likeness_of_edges(const float* own, const float* other, int pitch) {
    Real along = {};
    UNROLL for (int a = 0; a < 3; ++a) along += load(own + a * pitch) * load(other + a * pitch);
    return along * along - load(own + 3 * pitch) * load(other + 3 * pitch) * (1.f / 3);
}

INLINE Real likeness_of_blocks(const Compare& args, const Blocks& blocks, const Nodes& nodes, const int* shift) {
    const Grid& grid = blocks.grid;
    const int* block = blocks.block;
    const auto on_grid = [&](int a, Offset offset) {
        return (nodes.ijk[a] >= (float)-offset.nodes) & (nodes.ijk[a] < (float)(grid.size[a] - offset.nodes));
    };
    Offset first[3];
    UNROLL for (int a = 0; a < 3; ++a) first[a] = offset_of(shift[a], block[a]);
    const float* own = args.source + nodes.index;
    Real sum = {};
    for (int k = 0; k < block[2]; ++k)
        for (int j = 0; j < block[1]; ++j) {
            const Offset y = advanced(first[1], j, block[1]), z = advanced(first[2], k, block[2]);
            const Mask in_row = on_grid(1, y) & on_grid(2, z);
            const float* row = args.target + nodes.index + (z.nodes * grid.size[1] + y.nodes) * grid.size[0];
            for (int i = 0; i < block[0]; ++i, own += DESCRIPTOR * grid.count) {
                const Offset x = advanced(first[0], i, block[0]);
                const Mask inside = in_row & on_grid(0, x);
                if (!any_lane(inside)) continue;
                const int member = (z.place * block[1] + y.place) * block[0] + x.place;
                const float* other = row + (int64)member * DESCRIPTOR * grid.count + x.nodes;
                sum += where(inside, likeness_of_edges(own, other, grid.count));
            }
        }
    return sum / (float)blocks.members;
}

// A team takes some nodes and one row of shifts.
KERNEL(compare, Compare) {
    const Blocks blocks = args.blocks;
    const int* reach = args.shifts.reach;
    const int width = 2 * reach[0] + 1, height = 2 * reach[1] + 1;
    const int rows = args.shifts.count / width, row = team % rows;
    for_nodes(blocks.grid, team / rows, [&](const Nodes& nodes) {
        Real edges = {};
        for (int member = 0; member < blocks.members; ++member)
            edges += load(args.source + (int64)(member * DESCRIPTOR + 3) * blocks.grid.count + nodes.index);
        short* out = likeness_of(args.shifts, nodes.index) + row * width * 8;
        for (int column = 0; column < width; ++column) {
            const int shift[3] = {column - reach[0], row % height - reach[1], row / height - reach[2]};
            const Real likeness = any_lane(edges > 0.f) ? likeness_of_blocks(args, blocks, nodes, shift) : Real{};
            store_first(out + column * 8, to_int(likeness * LIKENESS_STEPS), LANES);
        }
    });
}

struct Agree {
    Blocks blocks;
    Shifts shifts;
    float coupling;  // for each square millimetre between a node's choice and its neighbours' middle
    float growth;    // of the coupling, with each choice
    float softness;  // in mm; choices that differ by less are averaged, and by more, outvoted
    float* chosen;
    float* field;  // zeros at first
};

INLINE void choose_shifts(const Agree& args, int team, float coupling) {
    const Grid grid = args.blocks.grid;
    const int* reach = args.shifts.reach;
    float voxel[3];
    UNROLL for (int a = 0; a < 3; ++a) voxel[a] = grid.step[a] / args.blocks.block[a];
    for_indices(grid, team, [&](int index) {
        const short* likeness = likeness_of(args.shifts, index);
        Real middle[3], best = splat(-1e30f), chosen[3] = {};
        UNROLL for (int a = 0; a < 3; ++a) middle[a] = load(args.field + a * grid.count + index);
        const auto cost = [&](int a, int shift) {
            const Real apart = shift * voxel[a] - middle[a];
            return coupling * apart * apart;
        };
        for (int k = -reach[2]; k <= reach[2]; ++k)
            for (int j = -reach[1]; j <= reach[1]; ++j) {
                Real row_best = splat(-1e30f), column = {};
                for (int i = -reach[0]; i <= reach[0]; ++i, likeness += 8) {
                    const Real value = to_real(load(likeness)) * (1 / LIKENESS_STEPS) - cost(0, i);
                    column = value > row_best ? splat(i * voxel[0]) : column;
                    row_best = greater(row_best, value);
                }
                row_best -= cost(1, j) + cost(2, k);
                const Real shift[3] = {column, splat(j * voxel[1]), splat(k * voxel[2])};
                UNROLL for (int a = 0; a < 3; ++a) chosen[a] = row_best > best ? shift[a] : chosen[a];
                best = greater(best, row_best);
            }
        UNROLL for (int a = 0; a < 3; ++a) store(args.chosen + a * grid.count + index, chosen[a]);
    });
}

// Near the geometric median of the 27 choices around each node, by Weiszfeld's method. It keeps a sliding edge sharp.
INLINE void find_middles(const Agree& args, int team) {
    const Grid grid = args.blocks.grid;
    for_nodes(grid, team, [&](const Nodes& nodes) {
        Real middle[3] = {};
        for (int pass = 0; pass < 4; ++pass) {
            Real sums[3] = {}, total = splat(1e-9f);
            for (int n = 0; n < 27; ++n) {
                const int step[3] = {n % 3 - 1, n / 3 % 3 - 1, n / 9 - 1};
                const float* at = args.chosen + nodes.index + step[2] * stride_of(grid, 2) + step[1] * grid.size[0];
                Mask inner = splat(0) == 0;
                Real choice[3], square = splat(args.softness * args.softness);
                UNROLL for (int a = 0; a < 3; ++a) {
                    const Real place = nodes.ijk[a] + (float)step[a];
                    inner = inner & (place > 0.f) & (place < grid.size[a] - 1.f);
                    choice[a] = load(at + step[0] + a * grid.count);
                    square += (choice[a] - middle[a]) * (choice[a] - middle[a]);
                }
                const Real weight = where(inner, pass ? 1.f / square_root(square) : splat(1.f));
                UNROLL for (int a = 0; a < 3; ++a) sums[a] += weight * choice[a];
                total += weight;
            }
            UNROLL for (int a = 0; a < 3; ++a) middle[a] = sums[a] / total;
        }
        UNROLL for (int a = 0; a < 3; ++a) store(args.field + a * grid.count + nodes.index, middle[a]);
    });
}

KERNEL(agree, Agree) {
    float coupling = args.coupling;
    for (int n = 0; n < round / 2; ++n) coupling *= args.growth;
    if (round % 2) find_middles(args, team);
    else choose_shifts(args, team, coupling);
}
