"""The pages that are more than a table. Each finds its rows through `Staff`, which applies roles and projects."""
