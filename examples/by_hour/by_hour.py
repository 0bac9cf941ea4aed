"""Counts an archive, and plots it by hour: `python by_hour.py FOLDER CHART.png`.

It needs the packages penstock, pandas and matplotlib.
"""

import sys
from pathlib import Path

import pandas
from matplotlib.figure import Figure

import penstock

folder, chart = sys.argv[1:]
records = penstock.run(
    Path(__file__).with_suffix(".toml"), variables={"VIDEOS": Path(folder).resolve()}
)
crossings = penstock.to_frame(each for each in records if each["data"].get("event") == "cross")
if crossings.empty:
    sys.exit("Nothing crossed the line.")

by_hour = pandas.crosstab(crossings["time"].dt.floor("60min"), crossings["data.direction"])
by_hour = by_hour.asfreq("60min", fill_value=0)
print(by_hour.to_csv(), end="")

figure = Figure(layout="constrained")
by_hour.index = pandas.DatetimeIndex(by_hour.index).strftime("%d %b %H:%M")
by_hour.plot.bar(ax=figure.subplots(), xlabel="Hour (UTC)", ylabel="Crossings")
figure.savefig(chart)
