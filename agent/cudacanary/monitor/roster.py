"""Which environments the agent looks after now, kept in step with discovery."""

import os
from collections.abc import Iterator

from cudacanary.inventory.environment.locate import is_away
from cudacanary.monitor.alerts import Alerter
from cudacanary.monitor.inputs import ScanInputs
from cudacanary.monitor.subject import Subject


class Roster:
    def __init__(self, surroundings: ScanInputs, alerter: Alerter) -> None:
        self.by_id: dict[str, Subject] = {}
        self._surroundings, self._alerter = surroundings, alerter

    def __iter__(self) -> Iterator[Subject]:
        return iter(self.by_id.values())

    def update(self, now: float) -> None:
        surroundings, earlier = self._surroundings, self.by_id
        discovery = surroundings.discovery
        # An upgrade takes the framework away for a while. Only a scan, which waits for the installer, can tell.
        kept = [known for known in discovery.others if known.id in earlier and earlier[known.id].report.frameworks]
        self.by_id = {}
        for known in (*discovery.wanted, *kept):
            policy = surroundings.policy(known)
            subject = self.by_id[known.id] = earlier.get(known.id) or Subject(known, policy)
            if known.id not in earlier or subject.policy != policy:
                subject.demand(now, reprobe=True)
            subject.known, subject.policy = known, policy
            subject.needs_adding = known.needs_adding(surroundings.settings)
        gone = (id for id in earlier if id not in self.by_id and not os.path.exists(id))
        self._alerter.forget(id for id in gone if not is_away(id))
        self._alerter.discovered([known.id for known in discovery.wanted if not known.named])

    def demand_all(self, when: float, *, reprobe: bool) -> None:
        for subject in self:
            subject.demand(when, reprobe=reprobe)
