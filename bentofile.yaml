# `bentoml serve` and `bentoml build`, from this folder. Both use the bundles in bundles/,
# unless PROTOLENS_BUNDLES names others. The Bento's image installs these sources as a wheel.
service: protolens.service.bento:Protolens
name: protolens
description: Image classifiers that explain themselves. POST an image to /predict.
include:
  - /bundles/
  - /audit/
  - /cli/
  - /data/
  - /export/
  - /protolens/
  - /runtime/
  - /schemas/
  - /service/
  - /training/
  - /LICENSE
  - /README.md
  - /pyproject.toml
exclude:
  - .partial-*/
  - __pycache__/
python:
  lock_packages: false
docker:
  python_version: "3.14"
  system_packages: [fonts-dejavu-core]
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "true"
