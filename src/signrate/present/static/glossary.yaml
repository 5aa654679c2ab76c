# The page's glossary and tooltips. A test keeps docs/glossary.md the same.
Perturbation: One treatment, such as a knockout, or a drug at one dose.
Control: Cells or wells that should show no effect, such as those given DMSO or a non-targeting guide.
Replicate: An independent repeat of the screen. Without one, guides, wells or cells are split into sets (set1, set2 and so on) that confirm one another.
Stratum: A plate, lane or batch within a replicate. A perturbation is compared only with the controls in its own stratum.
Effect: The size of a change from the controls, with the replicates combined. For counts it is a log2 fold change, so −1 is half and +1 is double.
Sign: The direction of a change, up or down. For something that does not really change, either sign is wrong.
p-value: How often noise alone would give evidence this strong, for one perturbation and gene. Use it to rank, and the q-value to decide.
q-value: Among all the screen's results with a q-value this small, the share expected to have the wrong sign. Smaller is surer.
Hit: A change with a q-value within the chosen limit, which is 0.05 by default. No single replicate, well or guide can make one.
Not a hit: Tested, but the evidence fell short. This does not show that there is no effect.
Cannot tell: The design gives no q-value here, so the change is neither confirmed nor ruled out.
Call: A strong score in the training replicate, before any other has checked it. Calls measure how well the screen reproduces; hits are what to report.
Agreement: The share of calls that have the same sign in the validation replicate. Noise gives 50%.
Confidence interval: The range in which the agreement would lie on average, if the validation were repeated. It is wide when few perturbations hold the calls.
Decoy: A control well or guide that is tested as if it were a perturbation. Its hits reveal artefacts that repeat.
