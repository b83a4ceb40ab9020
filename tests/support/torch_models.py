"""Small torch programs, saved as .pt2."""

import torch


def exported(folder, forward, shape, dynamic=(), name="net.pt2", layout=torch.contiguous_format):
    """`forward` is a module, or a function of one tensor."""
    module = forward
    if not isinstance(forward, torch.nn.Module):
        module = type("Net", (torch.nn.Module,), {"forward": lambda self, x: forward(x)})()
    axes = (dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC),)
    x = torch.zeros(shape).contiguous(memory_format=layout)
    torch.export.save(torch.export.export(module, (x,), dynamic_shapes=axes), folder / name)
    return folder / name
