"""Identity and whole shapes through occlusion. Tracking never sees a network."""

from amodal.tracking.hindsight import Hindsight
from amodal.tracking.tracker import Tracker

__all__ = ["Hindsight", "Tracker"]
