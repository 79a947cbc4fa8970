"""Seeing what a device is asked to run."""

from types import SimpleNamespace


def record_launches(device, monkeypatch):
    """A list that gets each launch with a grid, from now on. `device` may be a device's class."""
    launches, compile_source = [], device.compile

    def compile_and_record(*arguments):
        module = compile_source(*arguments)

        def launch(name, grid, block, *args, shared_bytes=0):
            if grid:
                shape = {"grid": grid, "block": block, "shared_bytes": shared_bytes}
                launches.append(SimpleNamespace(name=name, source=arguments[-1], **shape))
            module.launch(name, grid, block, *args, shared_bytes=shared_bytes)

        return SimpleNamespace(launch=launch)

    monkeypatch.setattr(device, "compile", compile_and_record)
    return launches
