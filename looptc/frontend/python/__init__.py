"""`lt.kernel`: rewrites a function so that its loops and branches are traced as loops and branches."""
