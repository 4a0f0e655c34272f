from Testing.compute.fixtures import workspace as workspace
