# `bentoml serve` and `bentoml build`, from this folder. Both use the bundles in bundles/,
# unless PROTOLENS_BUNDLES names others. The Python packages come from pyproject.toml.
service: service.bento:Protolens
name: protolens
description: Image classifiers that explain themselves. POST an image to /predict.
include:
  - /bundles/
  - /runtime/
  - /schemas/
  - /service/
  - /LICENSE
  - /pyproject.toml
exclude:
  - .partial-*/
python:
  lock_packages: false
docker:
  python_version: "3.14"
  system_packages: [fonts-dejavu-core]
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "true"
