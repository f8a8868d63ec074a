"""Prometheus metrics. Counters are this process's own; gauges describe the whole project."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

REGISTRY = CollectorRegistry()

REQUESTS = Histogram(
    "potluck_request_seconds", "API requests.", ["route", "status"], registry=REGISTRY
)
REPLAYS = Histogram("potluck_replay_seconds", "Replays.", ["plugin", "outcome"], registry=REGISTRY)
FAULTS = Counter("potluck_job_faults", "Jobs put off by trouble.", ["kind"], registry=REGISTRY)
COMMITS = Gauge("potluck_corpus_commits", "Commits to the corpus.", registry=REGISTRY)
UNITS = Gauge("potluck_units", "Units, by state.", ["state"], registry=REGISTRY)
BACKLOG = Gauge("potluck_backlog", "Work waiting.", ["kind"], registry=REGISTRY)
FAILING = Gauge("potluck_jobs_failing", "Jobs that wait to be tried again.", registry=REGISTRY)
WORKING = Gauge("potluck_volunteers_working", "Volunteers that hold a lease.", registry=REGISTRY)
