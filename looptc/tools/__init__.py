"""Views, profiles, tuning and export. They work on the record of a compilation."""
