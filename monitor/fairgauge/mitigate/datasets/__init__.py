"""Public data sets that papers on fairness use. Each has one loader, which gives a `DataSet`."""
