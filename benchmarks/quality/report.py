"""Runs the comparisons, and prints each result as stock -> plugin."""

from collections.abc import Sequence
import statistics

from benchmarks.quality import churn
from benchmarks.quality import clouds
from benchmarks.quality import comparison


def _summary(results: Sequence[comparison.Comparison]) -> str:
    sides = [r.stock for r in results], [r.plugin for r in results]
    fullest = [
        round(statistics.mean(s.fullest for s in side)) for side in sides
    ]
    refused = [sum(s.refusals for s in side) for side in sides]
    broke = [sum(s.broke for s in side) for side in sides]
    return (
        f'{sum(r.stock.boots for r in results)} boots, '
        f'refused {refused[0]} -> {refused[1]}, '
        f'broke a rule {broke[0]} -> {broke[1]}, '
        f'fullest host {fullest[0]}% -> {fullest[1]}%'
    )


def workloads(seeds: int, simulate: bool) -> None:
    for workload in clouds.WORKLOADS:
        results = [
            comparison.compare(workload(seed), simulate)
            for seed in range(1, seeds + 1)
        ]
        print(f'{workload.__name__}: {_summary(results)}', flush=True)


def departures(seeds: int, simulate: bool) -> None:
    for name, cloud in churn.CLOUDS.items():
        boots, scores = 0, []
        for seed in range(1, seeds + 1):
            played = churn.events(cloud, seed)
            runs = comparison.play(churn.cloud_file(cloud, played), simulate)
            boots += sum(event.vcpus > 0 for event in played)
            scores.append([churn.score(cloud, played, run) for run in runs])
        sides = list(zip(*scores, strict=True))
        refused = [sum(s.refused_vcpus for s in side) for side in sides]
        fullest = [statistics.mean(s.fullest for s in side) for side in sides]
        print(
            f'{name}: {boots} boots, vCPUs refused {refused[0]} -> '
            f'{refused[1]}, fullest host {fullest[0]:.0f}% -> '
            f'{fullest[1]:.0f}%',
            flush=True,
        )


def random_clouds(count: int, simulate: bool) -> None:
    results = {
        seed: comparison.compare(clouds.mixed(seed), simulate)
        for seed in range(1, count + 1)
    }
    every = list(results.values())
    for title, chosen in (
        ('Stock kept the rules in', [r for r in every if not r.stock.broke]),
        ('Stock broke a rule in', [r for r in every if r.stock.broke]),
    ):
        if chosen:
            print(f'{title} {len(chosen)} clouds: {_summary(chosen)}')
    stock = sum(result.stock.refusals for result in every)
    ours = sum(result.counted for result in every)
    print(
        f"Refused, leaving out stock's rule breaks: {stock} -> {ours}. "
        f'Target: no more, {"met" if ours <= stock else "MISSED"}.'
    )
    seed = max(results, key=lambda seed: results[seed].loss)
    worst = results[seed]
    print(
        f'Worst: cloud {seed}, refused {worst.stock.refused} -> '
        f'{worst.plugin.refused}; rule breaks: {worst.stock.broke}.'
    )
