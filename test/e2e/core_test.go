package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// coreTests are those that run under -short: in `make test`, and again under the race detector.
// Together they pass through each part of the server and of a worker. `make test-e2e` runs all.
var coreTests = []string{
	"TestEachCoreTestExists",
	// The API.
	"TestTheMainJob",
	"TestTheCLIThroughEachEndpoint",
	"TestEveryEndpointNeedsTheToken",
	"TestBadInputIsAnsweredAndWritesNothing",
	"TestACommandIDHoldsAcrossEndpoints",
	"TestListsPageFilterAndLeadIntoAWatch",
	"TestTheGoClientRidesThroughAKill",
	"TestApplyChecksAllBeforeItWritesAnything",
	"TestEndOfATokenEndsItsConnections",
	"TestSecretReachesProgramsAndNothingElse",
	"TestConsoleFiguresFollowFromTheLog",
	// The log and the store.
	"TestKillUnderLoadLosesNothing",
	"TestAShutdownFinishesRequestsAndSavesActors",
	"TestViewsAreDisposable",
	"TestTheArchiveReachesTheFirstEvent",
	"TestABackupUnderLoadRestoresToIdenticalViews",
	"TestSnapshotsInS3",
	// Actors.
	"TestConcurrentRequestsShareOneWake",
	"TestNoRequestIsLostOrDoubledAmidSuspends",
	"TestAStreamPassesBothWaysAndDelaysASuspend",
	"TestACrowdOfCountersOnEightSlots",
	"TestAnIdleActorPausesAndThenSuspends",
	"TestAForkLeavesItsParentAsItWas",
	"TestAProcessIsSavedAndGoesOn",
	"TestUpgradeAndRevertOfOneActor",
	"TestLookInsideAProcess",
	"TestAProcessHasItsSelfAPIOnAnotherWorker",
	// Executables, leases, applications and tenants.
	"TestARunFromStartToDeletion",
	"TestKillLeavesRunsToBeAdopted",
	"TestAReplicaSetScales",
	"TestHealthFollowsTheProbes",
	"TestAttachResizesDetachesAndReconnects",
	"TestAnIDERunsAProgram",
	"TestALeaseRunsOutAndIsFenced",
	"TestBoskosProtocol",
	"TestABuilderLeasesItsNeedsAndTheyComeBackWithTheParent",
	"TestTheExampleApplicationFollowsItsProcesses",
	"TestACascadeErasesAllAndOutlivesACrash",
	// Workers and clusters.
	"TestAnActorGoesFromWorkerToWorker",
	"TestALapsedLeaseFreezesActorsUntilTheServerIsBack",
	"TestAnyServerOfAClusterServesEveryEndpoint",
	"TestADeposedWriterAnswersNothingFromItsOldViews",
	// Sandboxes.
	"TestMemorySurvivesSuspendsAcrossWorkers",
	"TestSQLiteGoesOnAfterASleep",
	"TestASpareSandboxBecomesWhicheverActorWakes",
	"TestLookInsideASandbox",
	"TestImageFromARegistry",
}

func TestEachCoreTestExists(t *testing.T) {
	files, err := filepath.Glob("*_test.go")
	must(t, err)
	var source strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		source.Write(text)
	}
	for _, name := range coreTests {
		if !strings.Contains(source.String(), "\nfunc "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
}
