"""The features from their definitions: every earlier event is kept, and summed afresh each time."""

import math

SPANS = {"10m": 600, "1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}


def total(entries, now, span):
    return sum(value * math.exp(-max(now - time, 0) / SPANS[span]) for time, value in entries)


def ratio(above, below):
    return above / below if below > 0 else math.nan


def on_clock(time):
    angle = 2 * math.pi * (time % 86_400 // 900) / 96
    return round(math.cos(angle), 4), round(math.sin(angle), 4)


def unusual(own):
    deviation = own.get("deviation", 0)
    return {
        "excess": min(own["over_usual"], 10) - 2 if own["over_usual"] > 2 else 0,
        "odd_hours": max(-own["hour_match"], 0),
        "deviations": max(deviation - 1, 0),
        "misfit": min(deviation**2, 9),
    }


def activity(earlier, time, amount):
    """`earlier` holds (time, amount, what that event added to the sums of unusual things)."""
    latest = max((when for when, _, _ in earlier), default=time)
    now, paid = max(time, latest), [(when, value) for when, value, _ in earlier if value > 0]

    def mean(span, of=float):
        return ratio(
            total([(t, of(v)) for t, v in paid], latest, span), total([(t, 1) for t, _ in paid], latest, span)
        )

    values = {f"count_{span}": total([(when, 1) for when, _, _ in earlier], now, span) for span in SPANS}
    for span in ("1h", "1d"):
        values |= {f"sum_{span}": total(paid, now, span), f"mean_{span}": mean(span)}
    for span in ("1d", "7d"):
        values[f"excess_{span}"] = total([(when, added["excess"]) for when, _, added in earlier], now, span)
    for name in ("odd_hours", "deviations"):
        values[f"{name}_1d"] = total([(when, added[name]) for when, _, added in earlier], now, "1d")
    closeness = [
        (when, sum(a * b for a, b in zip(on_clock(when), on_clock(time), strict=True)))
        for when, _, _ in earlier
    ]
    values["hour_match"] = total(closeness, now, "30d") / (values["count_30d"] + 1)
    values |= {"over_usual": ratio(amount, mean("30d")), "mean_over_usual": ratio(mean("1d"), mean("30d"))}
    newest = -math.inf
    for when, value, _ in earlier:
        values["since_last"] = abs(time - latest)
        if when >= newest and not math.isnan(value):
            values["last_amount"] = value
        newest = max(newest, when)
    values["over_last"] = ratio(amount, values.get("last_amount", 0))
    if paid and amount > 0:
        centre = mean("30d", math.log)
        scatter = total([(t, (math.log(v) - centre) ** 2) for t, v in paid], latest, "30d")
        payments = total([(t, 1) for t, _ in paid], latest, "30d")
        values["deviation"] = (math.log(amount) - centre) / math.sqrt((scatter + 0.5) / (payments + 1))
    return values


def confirmed(cases, time, amount, counts):
    """`cases` holds (labelled at, time, amount)."""
    now = max([time, *(at for at, _, _ in cases)])
    values = {f"cases_{s}": total([(at, 1) for at, _, _ in cases], now, s) for s in ("1d", "7d", "30d")}
    values |= {f"case_rate_{s}": values[f"cases_{s}"] / (counts[f"count_{s}"] + 1) for s in ("7d", "30d")}
    if cases:
        _, last, last_amount = max(reversed(cases), key=lambda case: case[1])
        values["since_first_case"] = abs(time - min(case[1] for case in cases))
        values |= {"since_last_case": abs(time - last), "case_amount": last_amount}
        values["over_case_amount"] = ratio(amount, last_amount)
    return values


def features(specification, events, verdicts, before):
    """For two entities whose names are in order, in UTC, with no resent id and nothing to forget."""
    left, right = specification.entities
    seen, standing, counters, rows = {}, {}, {}, []
    for row in range(len(events)):
        for verdict in (number for number, place in enumerate(before) if place == row):
            about = verdicts.events
            if verdicts.is_case[verdict]:
                case = (
                    verdicts.labelled_at_ms[verdict] // 1000,
                    about.times_ms[verdict] // 1000,
                    about.amounts[verdict],
                )
                standing.setdefault(about.ids[verdict], (about.hashes[:, verdict], case))
            else:
                standing.pop(about.ids[verdict], None)
        time, amount, keys = events.times_ms[row] // 1000, events.amounts[row], events.hashes[:, row]
        values = {"hour": time // 3600 % 24, "weekday": (time // 86_400 + 3) % 7}
        for number, column in enumerate(specification.entities):
            if keys[number]:
                earlier = seen.setdefault((column, keys[number]), [])
                own = activity(earlier, time, amount)
                cases = [case for hashes, case in standing.values() if hashes[number] == keys[number]]
                values |= {
                    f"{column}_{name}": v for name, v in (own | confirmed(cases, time, amount, own)).items()
                }
                earlier.append((time, amount, unusual(own)))
        if keys.all():
            of_left, of_right = seen[left, keys[0]][-1][2], seen[right, keys[1]][-1][2]
            is_new = (f"{left}_{right}_count_30d", *keys) not in counters
            for name, key, span, added in (
                (f"{left}_{right}_count_30d", keys, "30d", 1),
                (f"{left}_new_{right}_1d", keys[:1], "1d", is_new),
                (f"{right}_new_{left}_1d", keys[1:], "1d", is_new),
                (f"{left}_{right}_misfit_1d", keys[:1], "1d", of_right["misfit"]),
                (f"{left}_{right}_excess_1d", keys[:1], "1d", of_right["excess"]),
                (f"{right}_{left}_misfit_1d", keys[1:], "1d", of_left["misfit"]),
                (f"{right}_{left}_excess_1d", keys[1:], "1d", of_left["excess"]),
            ):
                entries = counters.setdefault((name, *key), [])
                values[name] = total(entries, max([time, *(when for when, _ in entries)]), span)
                entries.append((time, added))
            for one, other in ((left, right), (right, left)):
                values[f"{one}_{other}_misfit_1d"] /= values[f"{one}_count_1d"] + 1
        rows.append([values.get(feature.id, math.nan) for feature in specification.features])
    return rows
