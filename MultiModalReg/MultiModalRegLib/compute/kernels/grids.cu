// Displacements on grids of nodes: moving them to another grid, and making two opposite ones agree.

struct Regrid {
    Grid own;
    const float* planes;
    int count;
    Grid to;
    float to_own[12];  // from the indices of `to` to those of `own`
    float fade[3];      // the share of the displacement that is lost with each step beyond `own`
    float* out;         // zeros at first
};

KERNEL(regrid, Regrid) {
    for_nodes(args.to, team, [&](const Nodes& nodes) {
        Real ijk[3], kept = splat(1.f);
        map_point(args.to_own, nodes.ijk, ijk);
        UNROLL for (int a = 0; a < 3; ++a)
            kept *= clamped(1.f - args.fade[a] * greater(-ijk[a], ijk[a] - (args.own.size[a] - 1.f)), 0, 1);
        if (!any_lane(kept > 0.f)) return;
        read_between(args.own, args.planes, args.count, ijk, [&](int plane, Real value) {
            store(args.out + (int64)plane * args.to.count + nodes.index, kept * value);
        });
    });
}

struct Reconcile {
    Grid grid;
    const float* fields[2];  // in opposite directions
    float* outs[2];
    float* gap;  // or null; for the first field, how far the way there and back misses its start
};

// Moves each of two displacements halfway to the other's inverse.
KERNEL(reconcile, Reconcile) {
    const int64 pitch = args.grid.count;
    for_nodes(args.grid, team, [&](const Nodes& nodes) {
        for (int way = 0; way < 2; ++way) {
            Real there[3], ijk[3], back[3], square = {};
            UNROLL for (int c = 0; c < 3; ++c) {
                there[c] = load(args.fields[way] + c * pitch + nodes.index);
                ijk[c] = nodes.ijk[c] + there[c] / args.grid.step[c];
            }
            read_between(args.grid, args.fields[1 - way], 3, ijk, [&](int c, Real value) { back[c] = value; });
            UNROLL for (int c = 0; c < 3; ++c) {
                store(args.outs[way] + c * pitch + nodes.index, 0.5f * (there[c] - back[c]));
                square += (there[c] + back[c]) * (there[c] + back[c]);
            }
            if (args.gap && way == 0) store(args.gap + nodes.index, square_root(square));
        }
    });
}
