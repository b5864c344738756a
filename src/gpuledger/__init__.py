"""Usage metering, showback and chargeback for shared GPU clusters."""
