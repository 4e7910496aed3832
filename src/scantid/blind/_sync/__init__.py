"""From a raw recording to bursts on their own clock and carrier."""
