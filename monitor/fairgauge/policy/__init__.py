"""Rules, and what is made of them. The code is pure: time is an argument.

spec/ parses a policy, measurement/ makes a rule's figures from counts, evaluate/ holds them against
its limits, alerts/ opens and closes alerts, and explain/ says when and where a gap opened.
"""
