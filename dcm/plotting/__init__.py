"""Plotting primitives shared by the reports and by the plots of each scenario kind."""
