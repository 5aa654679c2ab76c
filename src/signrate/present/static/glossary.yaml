# The page's glossary and tooltips. A test keeps docs/glossary.md the same.
Perturbation: One treatment, such as a knockout, or a drug at one dose.
Control: Cells or wells that should show no effect, such as those given DMSO.
Replicate: An independent repeat of the screen. Without one, guides, wells or cells are split into sets (set1, set2 and so on).
Stratum: A plate, lane or batch, within which perturbations are compared with controls.
Effect: The size of a change from the controls. For counts it is a log2 fold change, so −1 is half and +1 is double.
Sign: Up or down. For something that does not really change, either sign is wrong.
p-value: How often noise alone would give evidence this strong. Rank by it, but decide by the q-value.
q-value: Among the results with a q-value this small, the share expected to have the wrong sign.
Hit: A change with a q-value within the chosen limit, 0.05 by default.
Not a hit: Tested, but the evidence fell short. There may still be an effect.
Cannot tell: There is no q-value, so the change is neither confirmed nor ruled out.
Call: A change that stands out in one replicate, before the others have checked it. Report hits, not calls.
Agreement: The share of calls that have the same sign in the other replicates. Noise gives 50%.
Confidence interval: The likely range of the agreement. It is wide when few perturbations hold the calls.
Decoy: A control that is tested as if it were a perturbation. Its hits reveal artefacts that repeat.
