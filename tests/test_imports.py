import grimp


def test_no_two_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("graphmill", cache_dir=None)
    imported = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert [(a, b) for a in imported for b in imported[a] if a < b and a in imported[b]] == []
