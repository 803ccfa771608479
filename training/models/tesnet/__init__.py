"""TesNet (Wang et al., ICCV 2021): a score is a weighted sum of concept matches."""
