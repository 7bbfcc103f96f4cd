"""The records as JSON, for tools and between hosts."""

from collections.abc import Sequence
from typing import Any

import attrs

from dap_proxy.diagnosis import ranks
from dap_proxy.diagnosis.records import (
    Crash,
    Finding,
    Frame,
    Group,
    Job,
    Json,
    Origin,
    Process,
    Rank,
    State,
    Thread,
    Wait,
    WaitKind,
)

# It rises when a field goes or changes its meaning, and not when one is added.
VERSION = 1


def _plain(value: Any) -> Any:
    if attrs.has(type(value)):
        return {name: _plain(each) for name, each in attrs.asdict(value, recurse=False).items()}
    if isinstance(value, Frame):
        return {**value._asdict(), "locals": dict(value.locals)}
    if isinstance(value, Wait | Rank | Crash | Group):
        return value._asdict()
    return [_plain(each) for each in value] if isinstance(value, tuple) else value


def finding_to_json(finding: Finding) -> Json:
    threads = [
        {"host": process.host, "pid": process.pid, "tid": thread.tid} for process, thread in finding.threads
    ]
    return {**_plain(attrs.evolve(finding, threads=())), "threads": threads}


def to_json(job: Job, findings: Sequence[Finding]) -> Json:
    titles = ranks.titles(job)
    return {
        "version": VERSION,
        "findings": [finding_to_json(finding) for finding in findings],
        "silent_hosts": job.silent_hosts,
        "processes": [{"title": titles[process], **_plain(process)} for process in job.processes],
    }


def _frames(frames: list[Json]) -> tuple[Frame, ...]:
    return tuple(
        Frame(
            str(each["function"]),
            Origin(each["origin"]),
            str(each["library"]),
            str(each["file"]),
            int(each["line"]),
            tuple(dict(each["locals"]).items()),
        )
        for each in frames
    )


def _thread(data: Json) -> Thread:
    wait, group = data["wait"], data.get("group")
    return Thread(
        int(data["tid"]),
        str(data["name"]),
        State(data["state"]),
        _frames(data["frames"]),
        _frames(data["native"]),
        wait and Wait(WaitKind(wait["kind"]), wait["what"], tuple(wait["owners"]), wait["has_timeout"]),
        data["stays"],
        group and Group(str(group["name"]), tuple(map(int, group["ranks"]))),
    )


def processes_from_json(report: Json, host: str) -> list[Process]:
    """Raises LookupError, TypeError or ValueError for what is no report of this version."""
    if report["version"] != VERSION:
        raise ValueError(f"it has version {report['version']}, not {VERSION}")
    found = []
    for data in report["processes"]:
        fields = {name: data[name] for name in attrs.fields_dict(Process) if name in data}
        rank = data["rank"] and Rank(*(data["rank"][name] for name in Rank._fields))
        threads = tuple(map(_thread, data["threads"]))
        fields.update(host=host, command=tuple(data["command"]), rank=rank, threads=threads, crash=None)
        found.append(Process(**{**fields, "attached": tuple(data.get("attached", ()))}))
    return found
