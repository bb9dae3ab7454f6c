"""How far a measured share may be from the true one, with 95% confidence."""

import math

_Z = 1.96


def share_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval."""
    middle = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    whole = 1 + _Z**2 / count
    return max(0.0, (middle - reach) / whole), min(1.0, (middle + reach) / whole)


def change_interval(gained: int, lost: int, count: int) -> tuple[float, float]:
    """Bonett and Price's interval for a change in the share right, on the same pictures."""
    up, down = (gained + 1) / (count + 2), (lost + 1) / (count + 2)
    reach = _Z * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return max(-1.0, up - down - reach), min(1.0, up - down + reach)
