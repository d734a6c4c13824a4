"""Writes the lines with which a standalone script looks for a fallback to the CPU."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from conformance.devices import execution_trace, fallback_warnings
from conformance.devices.device import Device
from conformance.devices.fallback_detector import detector_of
from conformance.devices.silent_fallbacks import fallback_observers

_CAPTURE = """\
torch.set_warn_always(True)
warnings.simplefilter('always')
log, stderr = tempfile.TemporaryFile('w+', errors='replace'), os.dup(2)
os.dup2(log.fileno(), 2)  # a backend may warn from C++"""
_RELEASE = f"""\
os.dup2(stderr, 2)
log.seek(0)
said = log.read()
print(said)
for line in said.splitlines():
    for match in re.finditer(mention, line):
        before, after = line[: match.start()][-{fallback_warnings.CONTEXT}:], line[match.end() :]
        if not re.search(denied_before, before) and not re.match(denied_after, after):
            found.append(line)"""
_START_TRACE = """\
import json
folder = tempfile.TemporaryDirectory()
path = os.path.join(folder.name, 'execution_trace.json')
observer = torch.profiler.ExecutionTraceObserver().register_callback(path)
observer.start()"""
_READ_TRACE = """\
observer.unregister_callback()
with open(path) as file:
    nodes = {{node['id']: node for node in json.load(file, strict=False)['nodes']}}
for node in nodes.values():
    caller = nodes.get(node['ctrl_deps'], node)['name']
    downloads = node['name'] == {to_cpu!r}
    if node['name'] in ('aten::to', 'aten::_to_copy', 'aten::copy_', 'aten::_copy_from'):
        given, source = node['inputs'], 1 if node['name'] == 'aten::copy_' else 0
        leaves_device = given['values'][source][-1] != 'cpu' == node['outputs']['values'][0][-1]
        downloads = leaves_device and math.prod(given['shapes'][source]) > 1
    if downloads and caller {callers}:
        found.append(caller + ' copies its operands to the CPU')"""
_COUNTS = """\
import pkgutil
def counts():
    answer = pkgutil.resolve_name({counter!r})()
    return dict(answer) if hasattr(answer, 'items') else {{'fallbacks': answer}}
earlier = counts()"""
_GROWN = f"""\
grown = [name for name, count in counts().items() if count > earlier.get(name, 0)]
found += [f'the count of {{name}} grew' for name in grown if name != \
{execution_trace.READ_SCALAR!r}]"""


def fallback_lines(
    device: Device, call: Iterable[str], wait: Iterable[str], was_traced: bool = True
) -> tuple[list[str], list[str]]:
    """Return the lines to put before and after a script's calls. They list fallbacks in `found`.

    `call` holds the lines that repeat the last call, so that it can be observed by itself, and
    `wait` those that wait for its result. The script uses the observer that last saw a fallback in
    this process, or else all that the device has. For a call that the suite did not trace, that is
    only the backend's warnings. The script must import math, os, re, tempfile and warnings.
    """
    profile, latest = device.profile, detector_of(device).latest
    every = {"warnings", *fallback_observers(profile, device.torch_device)}
    observers = {"warnings"} if not was_traced else {latest.observer} if latest else every
    before, after, call = [], ["found = []"], list(call)
    if "warnings" in observers:
        before += [
            _assigned("mention", fallback_warnings.FALLBACK),
            _assigned("denied_before", fallback_warnings.DENIED_BEFORE),
            _assigned("denied_after", fallback_warnings.DENIED_AFTER),
            _CAPTURE,
        ]
        after += [*wait, _RELEASE]
        if pattern := profile.fallback_warning:
            after.append(f"found += filter(re.compile({pattern!r}).search, said.splitlines())")
    if "profiler" in observers:
        callers = (
            f"== {latest.caller!r}"
            if latest and latest.caller
            else f"!= {execution_trace.READ_SCALAR!r}"
        )
        after += [
            _START_TRACE,
            *call,
            _READ_TRACE.format(to_cpu=execution_trace.TO_CPU, callers=callers),
        ]
    if "counter" in observers:
        after += [_COUNTS.format(counter=profile.fallback_counter), *call, _GROWN]
    return before, after


def _assigned(name: str, pattern: str) -> str:
    pieces = textwrap.wrap(pattern, 80, drop_whitespace=False, break_on_hyphens=False)
    return "\n".join([f"{name} = (", *(f"    {piece!r}" for piece in pieces), ")"])
