"""Marks the long tests `slow`, so that `make quick` leaves them out. `make test` runs them."""

import pytest

# Each is the start of a test's id, after `tests/`.
SLOW = (
    # The whole product, against what a release or the manual says.
    "docs/test_cloud_guide.py::test_the_cloud_guide_prints",
    "docs/test_cost_guides.py::test_the_",
    "docs/test_guides.py::test_the_month_end_prints",
    "docs/test_slurm_centre.py",
    "formats/test_formats.py::test_a_store_of_each_format",
    "release/test_answers.py::test_its_",
    "sample_data/test_demo.py",
    "billing/reports/test_new_report.py",
    "metering/sources/test_registry.py",
    # Generated requests, histories and fleets.
    "api/routes/test_schema.py::test_no_request_gets_a_server_error",
    "billing/ledger/test_allowance_histories.py",
    "billing/ledger/test_histories.py",
    "billing/ledger/test_properties.py::test_invoices_and_adjustments",
    "billing/reports/test_capacity.py::test_capacity_adds_up",
    "billing/reports/test_costliest.py",
    "billing/reports/test_fleet_summaries.py::test_stored_sums",
    "billing/reports/test_jobs.py",
    "billing/reports/test_stored_waste.py::test_stored_days_give",
    "billing/reports/test_waste.py::test_no_workload_wastes_more",
    "metering/collect/test_compaction.py",
    "metering/collect/test_ingest.py::test_any_split_order_or_repeat",
    "metering/marts/test_measuring.py",
    "metering/query/test_usage.py::test_daily_totals_give",
    # Every route again, for one more kind of caller.
    "api/portal/test_crawl.py",
    "api/http/test_families.py::test_a_parent_has_no_more_rights",
    "people/test_own_view.py::test_every_route_shows",
    "api/portal/test_browser.py",
    # Stories that take many imports, closes or rounds of alerts.
    "api/portal/test_finance_forms.py::test_every_form_is_for_finance",
    "api/portal/test_finance_forms.py::test_a_preview_says_whose_usage",
    "api/portal/test_month_end.py",
    "api/portal/test_now.py",
    "api/portal/test_overview.py",
    "billing/alerts/test_accounts.py",
    "billing/alerts/test_alerts.py",
    "billing/allowances/test_drawing.py",
    "billing/costs/test_fixed_pools.py",
    "billing/ledger/test_consolidation.py",
    "billing/ledger/test_evidence.py",
    "billing/ledger/test_format_1_errors.py",
    "billing/ledger/test_ledger.py",
    "billing/ledger/test_once.py",
    "billing/ledger/test_payments.py",
    "billing/ledger/test_provenance.py",
    "billing/ledger/test_renaming.py",
    "billing/rating/test_billing_units.py::test_units_go_from_the_dump",
    "billing/reports/test_payable.py",
    "billing/tenants/test_top_ups.py",
    "billing/test_upkeep.py",
    "metering/collect/test_down_nodes.py::test_down_lasts_through",
    "metering/collect/test_ingest.py::test_the_sources_of_a_start",
    "metering/collect/test_pruned_days.py",
    "metering/sharing/test_closed_months.py",
    "metering/store/test_shared_files.py",
    "metering/store/test_store.py::test_compaction_",
    "people/test_telling.py",
    "sql/test_checks.py::test_bad_holdings_stop_a_close",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes several seconds, so `make quick` leaves it out")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker("slow")
