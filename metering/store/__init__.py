"""The lake of immutable Parquet files and the catalog that commits them."""
