from Testing.scene.test_register import error_mm


def test_the_classic_preset_aligns_nodes(logic, pair, nodes):
    before_mm = error_mm(pair, *nodes)
    done = logic.register(*nodes, preset="classic")
    assert done.result.metric == "classic"
    assert error_mm(pair, *nodes) < before_mm / 3
