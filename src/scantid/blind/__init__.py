"""A channel, and the symbols sent through it, from its output alone (Dai)."""

from scantid.blind._decisions import Decisions
from scantid.blind._detect import detect
from scantid.blind._equalize import Equalized, equalize
from scantid.blind._equalizer.filter import Equalizer
from scantid.blind._error_rate import error_rate
from scantid.blind._identify import identify
from scantid.blind._match import match_cumulants
from scantid.blind._model.channels import BlockChannel, NetworkChannel
from scantid.blind._model.models import Hammerstein, Linear, Network, Sandwich, Wiener
from scantid.blind._receive import receive
from scantid.blind._reception import Burst, Reception
from scantid.blind._result import ChannelFit, Step
from scantid.blind._sources import ContinuousSource, Source, pam, psk, qam

__all__ = [
    "BlockChannel",
    "Burst",
    "ChannelFit",
    "ContinuousSource",
    "Decisions",
    "Equalized",
    "Equalizer",
    "Hammerstein",
    "Linear",
    "Network",
    "NetworkChannel",
    "Reception",
    "Sandwich",
    "Source",
    "Step",
    "Wiener",
    "detect",
    "equalize",
    "error_rate",
    "identify",
    "match_cumulants",
    "pam",
    "psk",
    "qam",
    "receive",
]
