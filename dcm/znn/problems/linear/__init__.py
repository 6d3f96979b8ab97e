"""The forms `linear`, `inverse` and `sylvester`, over the samples of `dcm.znn.equation`."""
