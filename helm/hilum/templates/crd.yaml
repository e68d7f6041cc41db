# Generated from the spec by `make reference`.
{{- if .Values.installCRD }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingruns.hilum.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: hilum.dev
  scope: Namespaced
  names:
    kind: TrainingRun
    plural: trainingruns
    singular: trainingrun
    shortNames:
    - trun
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Step
      type: string
      jsonPath: .status.currentStep
    - name: Progress
      type: string
      jsonPath: .status.progress
    - name: Trained
      type: string
      jsonPath: .status.trained
    - name: Left
      type: string
      jsonPath: .status.timeLeft
    - name: Score
      type: string
      jsonPath: .status.score
    - name: Promotion
      type: string
      jsonPath: .status.promotion.outcome
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Trains, applies and evaluates models, as a plan of cached steps.
        required:
        - spec
        properties:
          metadata:
            type: object
          spec:
            required:
            - data
            type: object
            properties:
              data:
                required:
                - source
                type: object
                description: The scans and their labels.
                properties:
                  source:
                    minLength: 1
                    type: string
                    description: A folder or `s3://bucket/prefix` that holds the scans and their tables. A prediction run may also read `dicomweb://NAME`, a [PACS](pacs.md).
                  annotations:
                    type: string
                    description: Path of the nodule table within the source. If unset, Hilum looks for `annotations.csv`, `.tsv` or `.xlsx`.
                  excluded:
                    type: string
                    description: Path of the table of excluded findings. If unset, `annotations_excluded.csv` is used if it exists.
                  scanList:
                    type: string
                    description: Path of the list of scans. If unset, `seriesuids.csv` or `scans.csv` is used if it exists.
                  table:
                    type: string
                    description: Path of the table of images, for classification and segmentation. If unset, Hilum looks for one.
                  eachImageIsAPatient:
                    type: boolean
                    description: 'Confirms that scans are of different patients wherever no table, header, folder or file name says otherwise. Default: false.'
                  subsets:
                    type: array
                    description: Use only these `subsetN` folders, as when a part of LUNA16 is downloaded. Empty uses all.
                    items:
                      minimum: 0
                      type: integer
                  series:
                    type: object
                    description: Which DICOM series to use. The others are listed, and do not fail the run. Unset uses all.
                    properties:
                      descriptions:
                        maxItems: 32
                        type: array
                        description: Use a series only if its SeriesDescription contains one of these texts, in any letter case. Empty uses all.
                        items:
                          maxLength: 64
                          minLength: 1
                          type: string
                      excludedDescriptions:
                        maxItems: 32
                        type: array
                        description: Leave out a series if its SeriesDescription contains one of these texts, such as `MIP`.
                        items:
                          maxLength: 64
                          minLength: 1
                          type: string
                      kernels:
                        maxItems: 32
                        type: array
                        description: Use a series only if its ConvolutionKernel is one of these, in any letter case. Empty uses all.
                        items:
                          maxLength: 64
                          minLength: 1
                          type: string
                      minThicknessMm:
                        type: number
                        description: Leave out series with thinner slices.
                        minimum: 0
                        exclusiveMinimum: true
                      maxThicknessMm:
                        type: number
                        description: Leave out series with thicker slices.
                        minimum: 0
                        exclusiveMinimum: true
                      thinnestAxial:
                        type: boolean
                        description: 'Of the series that the other settings leave, use only the thinnest axial one of each study. Default: false.'
                  labelFormats:
                    type: array
                    description: Read only these formats of labels, such as `dicom-seg`. Empty takes the annotations table, or else all formats that are found.
                    items:
                      type: string
                  structures:
                    type: array
                    description: Names or mask values of the structures that are lesions. `*` stands for any text. Empty goes by names such as nodule, tumour or GTV.
                    items:
                      type: string
                  acceptPredictions:
                    type: boolean
                    description: 'Read the SEG and SR files that Hilum wrote as labels too. Set it only if a reader has checked them. Default: false.'
                  minReaders:
                    minimum: 1
                    type: integer
                    description: 'A lesion that fewer readers outlined is an excluded finding. LUNA16 asks for 3. Default: 1.'
                  unlabelledScans:
                    enum:
                    - unread
                    - clear
                    type: string
                    description: 'What a scan is that no label file and no list of scans names. `unread` leaves it out. With an annotations table it is always clear. Default: "unread".'
                  pointDiameterMm:
                    maximum: 500
                    type: number
                    description: The size of a lesion that is marked by a point with no size of its own. If unset, such points are refused.
                    minimum: 0
                    exclusiveMinimum: true
                  coordinates:
                    enum:
                    - lps
                    - ras
                    - voxels
                    - voxels-zyx
                    type: string
                    description: "What the positions in tables and MONAI's boxes are: world millimetres, or voxel indices from 0 in the order column, row, slice (or its reverse). If unset, the headers and the scans' extent decide."
                  reverseSlices:
                    type: boolean
                    description: 'Voxel indices count the slices from the other end: in an axial DICOM series, from the head. Default: false.'
                  boxMode:
                    enum:
                    - cccwhd
                    - xyzwhd
                    - xyzxyz
                    - xxyyzz
                    type: string
                    description: "The order of a box's six numbers, as MONAI names it: centre and size, corner and size, two corners, or both ends of each axis in turn."
                  moreSources:
                    maxItems: 32
                    type: array
                    description: Additional sources, each with its own tables. Add new ones at the end of the list.
                    items:
                      required:
                      - source
                      - name
                      type: object
                      properties:
                        source:
                          minLength: 1
                          type: string
                          description: A folder or `s3://bucket/prefix` that holds the scans and their tables. A prediction run may also read `dicomweb://NAME`, a [PACS](pacs.md).
                        annotations:
                          type: string
                          description: Path of the nodule table within the source. If unset, Hilum looks for `annotations.csv`, `.tsv` or `.xlsx`.
                        excluded:
                          type: string
                          description: Path of the table of excluded findings. If unset, `annotations_excluded.csv` is used if it exists.
                        scanList:
                          type: string
                          description: Path of the list of scans. If unset, `seriesuids.csv` or `scans.csv` is used if it exists.
                        table:
                          type: string
                          description: Path of the table of images, for classification and segmentation. If unset, Hilum looks for one.
                        eachImageIsAPatient:
                          type: boolean
                          description: 'Confirms that scans are of different patients wherever no table, header, folder or file name says otherwise. Default: false.'
                        subsets:
                          type: array
                          description: Use only these `subsetN` folders, as when a part of LUNA16 is downloaded. Empty uses all.
                          items:
                            minimum: 0
                            type: integer
                        series:
                          type: object
                          description: Which DICOM series to use. The others are listed, and do not fail the run. Unset uses all.
                          properties:
                            descriptions:
                              maxItems: 32
                              type: array
                              description: Use a series only if its SeriesDescription contains one of these texts, in any letter case. Empty uses all.
                              items:
                                maxLength: 64
                                minLength: 1
                                type: string
                            excludedDescriptions:
                              maxItems: 32
                              type: array
                              description: Leave out a series if its SeriesDescription contains one of these texts, such as `MIP`.
                              items:
                                maxLength: 64
                                minLength: 1
                                type: string
                            kernels:
                              maxItems: 32
                              type: array
                              description: Use a series only if its ConvolutionKernel is one of these, in any letter case. Empty uses all.
                              items:
                                maxLength: 64
                                minLength: 1
                                type: string
                            minThicknessMm:
                              type: number
                              description: Leave out series with thinner slices.
                              minimum: 0
                              exclusiveMinimum: true
                            maxThicknessMm:
                              type: number
                              description: Leave out series with thicker slices.
                              minimum: 0
                              exclusiveMinimum: true
                            thinnestAxial:
                              type: boolean
                              description: 'Of the series that the other settings leave, use only the thinnest axial one of each study. Default: false.'
                        labelFormats:
                          type: array
                          description: Read only these formats of labels, such as `dicom-seg`. Empty takes the annotations table, or else all formats that are found.
                          items:
                            type: string
                        structures:
                          type: array
                          description: Names or mask values of the structures that are lesions. `*` stands for any text. Empty goes by names such as nodule, tumour or GTV.
                          items:
                            type: string
                        acceptPredictions:
                          type: boolean
                          description: 'Read the SEG and SR files that Hilum wrote as labels too. Set it only if a reader has checked them. Default: false.'
                        minReaders:
                          minimum: 1
                          type: integer
                          description: 'A lesion that fewer readers outlined is an excluded finding. LUNA16 asks for 3. Default: 1.'
                        unlabelledScans:
                          enum:
                          - unread
                          - clear
                          type: string
                          description: 'What a scan is that no label file and no list of scans names. `unread` leaves it out. With an annotations table it is always clear. Default: "unread".'
                        pointDiameterMm:
                          maximum: 500
                          type: number
                          description: The size of a lesion that is marked by a point with no size of its own. If unset, such points are refused.
                          minimum: 0
                          exclusiveMinimum: true
                        coordinates:
                          enum:
                          - lps
                          - ras
                          - voxels
                          - voxels-zyx
                          type: string
                          description: "What the positions in tables and MONAI's boxes are: world millimetres, or voxel indices from 0 in the order column, row, slice (or its reverse). If unset, the headers and the scans' extent decide."
                        reverseSlices:
                          type: boolean
                          description: 'Voxel indices count the slices from the other end: in an axial DICOM series, from the head. Default: false.'
                        boxMode:
                          enum:
                          - cccwhd
                          - xyzwhd
                          - xyzxyz
                          - xxyyzz
                          type: string
                          description: "The order of a box's six numbers, as MONAI names it: centre and size, corner and size, two corners, or both ends of each axis in turn."
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The source's name in messages. It also prefixes any of its scan ids that an earlier source has taken.
                  query:
                    type: object
                    description: Which series to fetch, if `source` is a DICOMweb server.
                    properties:
                      match:
                        maxProperties: 32
                        type: object
                        description: 'The values that a series or its study must have, by DICOM keyword, as in `{Modality: CT, StudyDescription: "*CHEST*"}`. Dates may be ranges, as in `20240101-20240331`.'
                        additionalProperties:
                          maxLength: 2000
                          minLength: 1
                          type: string
                      lastDays:
                        maximum: 36500
                        minimum: 0
                        type: integer
                        description: Take only the studies whose StudyDate is today, or at most this many days ago.
                  allowRefused:
                    type: boolean
                    description: 'Continue without refused scans instead of stopping. Refused test scans count as missed. Default: false.'
                  caveat:
                    maxLength: 500
                    type: string
                    description: A sentence shown beside every score from this data, such as that it is synthetic.
                x-kubernetes-validations:
                - rule: '!has(self.moreSources) || self.moreSources.all(s, self.moreSources.exists_one(other, other.name == s.name))'
                  message: give each of moreSources a name of its own
                - rule: has(self.query) == self.source.startsWith("dicomweb://")
                  message: to read a server, set source to dicomweb://NAME, give a query, and have no moreSources
                - rule: '!self.?query.?match.?PatientName.hasValue()'
                  message: a spec is stored, so its query cannot match PatientName or PatientBirthDate
                - rule: '!self.?query.?match.?PatientBirthDate.hasValue()'
                  message: a spec is stored, so its query cannot match PatientName or PatientBirthDate
              split:
                type: object
                description: How patients are split into training, validation and test sets. Unless a test set is named, each `subsetN` folder is a fold. With no such folders either, `testShare` is held out.
                properties:
                  folds:
                    maximum: 100
                    minimum: 2
                    type: integer
                    description: Number of folds for cross-validation. If the data has subsets, each stays whole in one fold.
                  onlyFolds:
                    maxItems: 100
                    type: array
                    description: Run only these folds, counted from 0, and mark the score as partial. Empty runs all.
                    items:
                      minimum: 0
                      type: integer
                  testSubsets:
                    type: array
                    description: Hold out these subsets as the one test set.
                    items:
                      minimum: 0
                      type: integer
                  testPatients:
                    type: array
                    description: Hold out these patients as the one test set.
                    items:
                      type: string
                  testShare:
                    type: number
                    description: 'Fraction of patients held out as the test set, if no other setting defines one. Default: 0.2.'
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1
                    exclusiveMaximum: true
                  validationSubsets:
                    type: array
                    description: Use these subsets as the validation set. Needs a single test set, not cross-validation.
                    items:
                      minimum: 0
                      type: integer
                  validationPatients:
                    type: array
                    description: Use these patients as the validation set. Needs a single test set, not cross-validation.
                    items:
                      type: string
                  validationShare:
                    type: number
                    description: "Fraction of a fold's non-test patients used for validation, in whole subsets if there are any. Default: 0.15."
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1
                    exclusiveMaximum: true
                  seed:
                    type: integer
                    description: 'Random seed of the hash that assigns each patient to a set. Default: 0.'
                x-kubernetes-validations:
                - rule: '!has(self.folds) || (size(self.?testSubsets.orValue([])) == 0 && size(self.?testPatients.orValue([])) == 0 && size(self.?validationSubsets.orValue([])) == 0 && size(self.?validationPatients.orValue([])) == 0)'
                  message: set either folds, or named test and validation sets
                - rule: size(self.?onlyFolds.orValue([])) == 0 || (size(self.?testSubsets.orValue([])) == 0 && size(self.?testPatients.orValue([])) == 0 && size(self.?validationSubsets.orValue([])) == 0 && size(self.?validationPatients.orValue([])) == 0)
                  message: onlyFolds needs folds, not named test or validation sets
              detection:
                type: object
                description: Lung-nodule detection, by default with a 3D R-FCN (region-based fully convolutional network). A run has exactly one task.
                properties:
                  preprocessing:
                    type: object
                    properties:
                      lungMask:
                        maxLength: 1000
                        minLength: 1
                        type: string
                        description: "The lung mask that limits where nodules are searched for: `threshold`, `graph-cut`, or a segmentation model, given as a complete run's name or a model's URI. `none` searches the whole scan. Default: \"threshold\"."
                      lungClosingMm:
                        maximum: 50
                        minimum: 0
                        type: number
                        description: 'Radius of the morphological closing that brings lesions on the chest wall into the lung mask. Default: 20.'
                      lungMarginMm:
                        maximum: 50
                        minimum: 0
                        type: number
                        description: 'Margin by which the lung mask is dilated after closing. Default: 6.'
                      spacingMm:
                        maxItems: 3
                        minItems: 3
                        type: array
                        description: 'Voxel size along x, y and z that scans are resampled to. Default: [0.8, 0.8, 1.25].'
                        items:
                          maximum: 5
                          minimum: 0.4
                          type: number
                  sampling:
                    type: object
                    properties:
                      patchVoxels:
                        maxItems: 3
                        minItems: 3
                        type: array
                        description: "Size of a training patch along x, y and z: multiples of the last stage's stride. Default: [96, 96, 80]."
                        items:
                          maximum: 512
                          minimum: 16
                          type: integer
                      noduleShare:
                        maximum: 1
                        type: number
                        description: 'Fraction of training patches that are cropped around a nodule. Default: 0.5.'
                        minimum: 0
                        exclusiveMinimum: true
                      hardNegativeShare:
                        maximum: 1
                        minimum: 0
                        type: number
                        description: 'Fraction of the other patches that are cropped around a hard negative: a false positive found by mining. Default: 0.5.'
                      pastedNodules:
                        maximum: 8
                        minimum: 0
                        type: integer
                        description: 'Copy-paste augmentation: the maximum number of training nodules pasted into a patch. It helps where nodules are few. Default: 0.'
                      massShare:
                        minimum: 0
                        type: number
                        description: 'Fraction of training samples that show a generated mass or cavitary nodule, which few training sets have. The model then also searches each scan at a coarser scale, for masses of up to 100 mm. 0 turns both off. Default: 0.12.'
                        maximum: 1
                        exclusiveMaximum: true
                      minedScans:
                        minimum: 0
                        type: integer
                        description: 'Hard-negative mining: the number of training scans searched for false positives after each epoch. Those never searched come first. Default: 100.'
                      scansAtOnce:
                        minimum: 2
                        type: integer
                        description: 'Size of the shuffle buffer: the number of training scans that patches are drawn from at a time. Only these need scratch space. Default: 64.'
                  models:
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: The models to train, each trained and scored separately.
                    items:
                      type: object
                      properties:
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: "The model's name in reports and in `ensemble.members`. Default: \"rfcn\"."
                        seed:
                          minimum: 0
                          type: integer
                          description: 'Added to `training.seed`, so that ensemble members of the same architecture can differ. Default: 0.'
                          maximum: 2147483648
                          exclusiveMaximum: true
                        startFrom:
                          type: string
                          description: "Warm start (fine-tuning): a complete run's name, a stable name or a model's URI, whose weights each fold starts from."
                        kind:
                          enum:
                          - rfcn
                          - faster-rcnn
                          - multi-view-cnn
                          - multi-view-dbn
                          type: string
                          description: 'The architecture: a two-stage 3D detector, or a multi-view reducer, which scores the marks of the detector named in `candidatesFrom` again. Default: "rfcn".'
                        rateFactor:
                          type: number
                          description: 'Multiplies `training.learningRates` for this model. Default: 1.'
                          minimum: 0
                          exclusiveMinimum: true
                        stepsFactor:
                          type: number
                          description: 'Multiplies `training.stepsPerEpoch` for this model. Default: 1.'
                          minimum: 0
                          exclusiveMinimum: true
                        backbone:
                          type: object
                          properties:
                            kind:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: '`densenet` for dense blocks, `resnet` for residual blocks of the same depth, or the name of a backbone plug-in. Default: "densenet".'
                            version:
                              type: integer
                              description: 'The `VERSION` of that plug-in. If the installed version differs, the run is refused, so that cached results and weights of another architecture are never reused. Default: 1.'
                              minimum: 0
                              exclusiveMinimum: true
                            layers:
                              maxItems: 4
                              minItems: 2
                              type: array
                              description: '3×3×3 convolutions in each stage. The stages have strides 2, 4, 8 and 16. Default: [1, 4, 4].'
                              items:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                            channels:
                              type: integer
                              description: 'Number of channels at the start of the first stage. Each later stage doubles it. Default: 32.'
                              minimum: 0
                              exclusiveMinimum: true
                            growth:
                              type: integer
                              description: 'Channels that each dense layer adds. Default: 32.'
                              minimum: 0
                              exclusiveMinimum: true
                        pyramid:
                          type: boolean
                          description: "Use a feature pyramid network (FPN) over the backbone's stages. Without it, the heads see only the last stage. Default: true."
                        headChannels:
                          type: integer
                          description: 'Number of channels in the feature pyramid and in both heads. Default: 64.'
                          minimum: 0
                          exclusiveMinimum: true
                        anchors:
                          type: object
                          properties:
                            kind:
                              enum:
                              - kmeans
                              - fixed
                              type: string
                              description: "How anchor sizes are chosen: by k-means clustering of the fold's training nodules, or fixed by `diametersMm`. Default: \"kmeans\"."
                            count:
                              maximum: 12
                              minimum: 1
                              type: integer
                              description: 'Number of anchor sizes that `kmeans` finds. Default: 3.'
                            diametersMm:
                              minItems: 1
                              type: array
                              description: 'The sizes of `fixed` anchors. Default: [8, 16, 32].'
                              items:
                                type: number
                                minimum: 0
                                exclusiveMinimum: true
                        loss:
                          enum:
                          - focal
                          - cross-entropy
                          type: string
                          description: 'Classification loss of both stages. Default: "focal".'
                        bins:
                          maximum: 5
                          minimum: 2
                          type: integer
                          description: 'Number of pooling bins along each side of a proposed region. Default: 3.'
                        candidatesFrom:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: 'For a reducer: the two-stage model of this run whose marks are classified.'
                        views:
                          type: object
                          description: Settings of a reducer. It takes no `backbone`, `pyramid`, `headChannels`, `anchors`, `loss` or `bins`.
                          properties:
                            pixels:
                              maximum: 65
                              minimum: 9
                              type: integer
                              description: 'Width and height of each of the nine planes through a candidate. An odd number centres them exactly. Default: 21.'
                            widths:
                              maxItems: 6
                              type: array
                              description: Channels of each convolution, or hidden units of each restricted Boltzmann machine (RBM). Empty means 16, 32, 48 for the CNN, and 512, 256 for the deep belief network.
                              items:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                            pretrainingEpochs:
                              minimum: 0
                              type: integer
                              description: 'Epochs of pretraining for each RBM, on 18,000 planes, before the whole network is fine-tuned. Default: 5.'
                  ensemble:
                    required:
                    - members
                    type: object
                    description: The ensemble that becomes the run's final model. If unset, the first of `models` is the final model.
                    properties:
                      members:
                        maxItems: 16
                        minItems: 2
                        type: array
                        description: Names of the models whose marks are merged.
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                  falsePositivesPerScan:
                    maximum: 16
                    minimum: 0.015625
                    type: number
                    description: "The model's threshold is chosen on the validation scans, for this many false findings per scan. With too few scans to show so low a rate, it is chosen for one in all of them. Default: 1."
                x-kubernetes-validations:
                - rule: '!has(self.models) || self.models.all(m, (has(m.name) ? m.name : "rfcn") != "ensemble" && self.models.exists_one(other, (has(other.name) ? other.name : "rfcn") == (has(m.name) ? m.name : "rfcn")))'
                  message: give each model a name of its own, other than 'ensemble'
                - rule: '!has(self.ensemble) || has(self.models) && self.ensemble.members.all(n, self.models.exists(m, (has(m.name) ? m.name : "rfcn") == n))'
                  message: ensemble.members must name models
                - rule: '!self.?sampling.?patchVoxels.hasValue() || !has(self.models) || self.models.all(m, has(m.candidatesFrom) || self.sampling.patchVoxels.all(v, v % [1, 2, 4, 8, 16][size(m.?backbone.?layers.orValue([1, 4, 4]))] == 0 && v > [1, 2, 4, 8, 16][size(m.?backbone.?layers.orValue([1, 4, 4]))]))'
                  message: sampling.patchVoxels must be multiples of the last stage's stride, and larger
              segmentation:
                type: object
                description: Segmentation of slices or volumes with U-Nets. A run has exactly one task.
                properties:
                  masks:
                    enum:
                    - files
                    - graph-cut
                    type: string
                    description: "Where the reference masks come from. The graph cut's have 1 for the right lung and 2 for the left, and scores are then labelled as agreement with it. Default: \"files\"."
                  labels:
                    maxItems: 32
                    type: array
                    description: The classes to segment. Other mask values are background. Leave it empty for masks of a single structure.
                    items:
                      required:
                      - name
                      - values
                      type: object
                      properties:
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The label's name in the report.
                        values:
                          maxItems: 255
                          minItems: 1
                          type: array
                          description: The mask values that stand for this label. Predicted masks use the first.
                          items:
                            maximum: 255
                            minimum: 1
                            type: integer
                  preprocessing:
                    type: object
                    properties:
                      sizePixels:
                        maximum: 1024
                        minimum: 16
                        type: integer
                        description: "Width and height that each axial slice is resized to. Scores and predicted masks use the input's own grid. Default: 256."
                      intensities:
                        enum:
                        - ct
                        - percentiles
                        type: string
                        description: 'Intensity normalisation. `ct` clips to -1024 to 600 HU; values that are not HU are first calibrated on air and tissue. `percentiles` normalises each channel of each scan by its percentiles, as MRI needs. Default: "ct".'
                  augmentation:
                    type: object
                    properties:
                      mirror:
                        type: boolean
                        description: 'Flip left and right in half of the training samples. Leave it off if labels tell the sides apart. Default: false.'
                      rotationDegrees:
                        maximum: 180
                        minimum: 0
                        type: number
                        description: 'Maximum random rotation, in either direction. Default: 12.'
                      zoom:
                        maximum: 0.5
                        minimum: 0
                        type: number
                        description: 'Maximum random scaling, as a fraction. Samples also shift by up to a third of this fraction of their width. Default: 0.2.'
                      intensity:
                        maximum: 0.5
                        minimum: 0
                        type: number
                        description: 'Maximum random change of contrast and gamma. Changes of brightness and noise scale with it. Default: 0.2.'
                  models:
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: The models to train, each trained and scored separately.
                    items:
                      type: object
                      properties:
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: "The model's name in reports and in `ensemble.members`. Default: \"db-unet\"."
                        seed:
                          minimum: 0
                          type: integer
                          description: 'Added to `training.seed`, so that ensemble members of the same architecture can differ. Default: 0.'
                          maximum: 2147483648
                          exclusiveMaximum: true
                        startFrom:
                          type: string
                          description: "Warm start (fine-tuning): a complete run's name, a stable name or a model's URI, whose weights each fold starts from."
                        kind:
                          enum:
                          - unet
                          - db-unet
                          type: string
                          description: 'The architecture: a U-Net whose levels are plain convolutions, or dense blocks (DB-U-Net). Default: "db-unet".'
                        channels:
                          maxItems: 7
                          minItems: 2
                          type: array
                          description: 'Number of channels at each level. Each level has half the resolution of the one before. Default: [32, 64, 128, 256, 320].'
                          items:
                            minimum: 2
                            type: integer
                        layers:
                          type: integer
                          description: "3×3 convolutions in each block. A dense layer adds half of its level's width. Default: 2."
                          minimum: 0
                          exclusiveMinimum: true
                        stride:
                          maximum: 4
                          minimum: 1
                          type: integer
                          description: 'Pixel unshuffle: moves squares this many pixels wide into channels at the input, and back at the output. 2 takes a quarter of the time. Default: 1.'
                        refine:
                          type: boolean
                          description: 'Also score the model with its outline refined by the graph cut, as `NAME+graph-cut`. If it is the final model, it is published with the refinement. Default: false.'
                  ensemble:
                    required:
                    - members
                    type: object
                    description: The ensemble that becomes the run's final model. If unset, the first of `models` is the final model.
                    properties:
                      members:
                        maxItems: 16
                        minItems: 2
                        type: array
                        description: Names of the models whose probabilities are averaged.
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      refine:
                        type: boolean
                        description: "Refine the ensemble's outline with the graph cut. Default: false."
                  lungBaselines:
                    type: boolean
                    description: 'Also score thresholding and the graph cut as baselines, if there is one label, its masks are of lungs, and `intensities` is `ct`. Default: true.'
                x-kubernetes-validations:
                - rule: '!has(self.ensemble) || has(self.models) && self.ensemble.members.all(n, self.models.exists(m, (has(m.name) ? m.name : "db-unet") == n))'
                  message: ensemble.members must name models
              classification:
                type: object
                description: Classification of slices with a heat-map-guided ensemble. A run has exactly one task.
                properties:
                  preprocessing:
                    type: object
                    properties:
                      lungMask:
                        maxLength: 1000
                        minLength: 1
                        type: string
                        description: Mask out everything outside the lungs, as found by `threshold`, `graph-cut`, or a segmentation model, given as a complete run's name or a model's URI.
                      lungClosingMm:
                        maximum: 50
                        minimum: 0
                        type: number
                        description: 'Radius of the morphological closing that brings lesions on the chest wall into the lung mask. Default: 20.'
                      lungMarginMm:
                        maximum: 50
                        minimum: 0
                        type: number
                        description: 'Margin by which the lung mask is dilated after closing. Default: 6.'
                      sizePixels:
                        maximum: 1024
                        minimum: 32
                        type: integer
                        description: 'Width and height of the square that each slice is resized to fit. Default: 224.'
                      window:
                        maxItems: 2
                        minItems: 2
                        type: array
                        description: "The intensity window: the values that become black and white, as in `[-1350, 150]` for CT in HU. If unset, 8-bit images stay as they are, and any other is normalised by each channel's percentiles. So is an image without negative values, if this is a lung window."
                        items:
                          type: number
                      slices:
                        enum:
                        - all
                        - lesion
                        type: string
                        description: 'Which slices of a volume are used: all with content, or those that its lesion mask touches. With `lesion`, prediction needs masks too. Default: "all".'
                      mostSlices:
                        maximum: 1000
                        minimum: 1
                        type: integer
                        description: 'Maximum number of slices taken from one volume, evenly spaced. Slices that are separate files are all used. Default: 32.'
                      diffusionMaps:
                        maxItems: 4
                        minItems: 1
                        type: array
                        description: 'The diffusion tensor (DTI) maps that become the input channels: fractional anisotropy, and mean, axial and radial diffusivity. Default: ["fa", "md", "ad", "rd"].'
                        items:
                          enum:
                          - fa
                          - md
                          - ad
                          - rd
                          type: string
                      bodyMask:
                        type: boolean
                        description: 'For CT: hide the air, the table and any marks around the body, which can give the class away. It has no effect with a `lungMask`. Default: false.'
                  augmentation:
                    type: object
                    properties:
                      mirror:
                        type: boolean
                        description: 'Flip left and right in half of the training samples, and average both flips in prediction (test-time augmentation). Default: true.'
                      rotationDegrees:
                        maximum: 180
                        minimum: 0
                        type: number
                        description: 'Maximum random rotation, in either direction. Default: 15.'
                      zoom:
                        maximum: 0.5
                        minimum: 0
                        type: number
                        description: 'Maximum random scaling, as a fraction. Samples also shift by up to half of this fraction of their width. Default: 0.2.'
                      intensity:
                        maximum: 0.5
                        minimum: 0
                        type: number
                        description: 'Maximum random change of contrast and gamma. Brightness changes by up to half of this. Default: 0.15.'
                  models:
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: The models to train, each trained and scored separately. The default is VGG-16, ResNet-50 and DenseNet-121.
                    items:
                      required:
                      - name
                      - backbone
                      type: object
                      properties:
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The model's name in reports and in `ensemble.members`.
                        seed:
                          minimum: 0
                          type: integer
                          description: 'Added to `training.seed`, so that ensemble members of the same architecture can differ. Default: 0.'
                          maximum: 2147483648
                          exclusiveMaximum: true
                        startFrom:
                          type: string
                          description: "Warm start (fine-tuning): a complete run's name, a stable name or a model's URI, whose weights each fold starts from."
                        backbone:
                          maxLength: 100
                          pattern: ^(timm/)?\w+(\.[-\w]+)?$
                          type: string
                          description: Any timm model that gives feature maps, as in `resnet18` or `resnet18.a1_in1k`.
                        weights:
                          maxLength: 1000
                          pattern: ^(hub|random|.+\.safetensors)$
                          type: string
                          description: "The pretrained weights. `hub` downloads timm's from Hugging Face, and `random` trains from scratch. Offline, give the path or `s3://` URI of the hub's `model.safetensors`. Default: \"hub\"."
                        fineTune:
                          type: boolean
                          description: 'Train the network on your data. If false, it stays frozen: only a head is fitted on its layers, whose features are computed once for all folds. Default: true.'
                        frozenLayers:
                          minimum: 0
                          type: integer
                          description: 'How many of the first layers keep their pretrained weights, which saves time. Default: 0.'
                        rateFactor:
                          type: number
                          description: 'Multiplies `training.learningRates` for this model. Default: 1.'
                          minimum: 0
                          exclusiveMinimum: true
                  ensemble:
                    type: object
                    description: The run's final model.
                    properties:
                      members:
                        maxItems: 16
                        type: array
                        description: Names of the models whose layers are fused. Empty fuses all.
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      samples:
                        maximum: 100000
                        minimum: 10
                        type: integer
                        description: "Maximum number of training slices that the ensemble's head is fitted on, beside some validation slices. A quarter as many fit the probe that scores each layer. Default: 20000."
                  review:
                    type: boolean
                    description: 'Pause once the heat maps are drawn, until `layers` names a layer for each ensemble member. Default: false.'
                  layers:
                    maxProperties: 1000
                    type: object
                    description: The layer to fuse from each model, keyed by `MODEL` or `MODEL@FOLD`. For models not listed, Hilum chooses it automatically. Changing this at any time rebuilds only the ensemble.
                    additionalProperties:
                      maxLength: 100
                      pattern: ^[\w.]+$
                      type: string
                x-kubernetes-validations:
                - rule: has(self.preprocessing) == has(oldSelf.preprocessing) && (!has(self.preprocessing) || self.preprocessing == oldSelf.preprocessing)
                  message: 'preprocessing cannot change. Create another run: finished steps are cached.'
                - rule: has(self.augmentation) == has(oldSelf.augmentation) && (!has(self.augmentation) || self.augmentation == oldSelf.augmentation)
                  message: 'augmentation cannot change. Create another run: finished steps are cached.'
                - rule: has(self.models) == has(oldSelf.models) && (!has(self.models) || self.models == oldSelf.models)
                  message: 'models cannot change. Create another run: finished steps are cached.'
                - rule: has(self.ensemble) == has(oldSelf.ensemble) && (!has(self.ensemble) || self.ensemble == oldSelf.ensemble)
                  message: 'ensemble cannot change. Create another run: finished steps are cached.'
                - rule: has(self.review) == has(oldSelf.review) && (!has(self.review) || self.review == oldSelf.review)
                  message: 'review cannot change. Create another run: finished steps are cached.'
              prediction:
                required:
                - model
                type: object
                description: Applies an existing model of any task, and trains nothing. It takes the place of a task.
                properties:
                  model:
                    maxLength: 1000
                    minLength: 1
                    type: string
                    description: A stable name, a complete run's name, or a model's URI. The model brings its task and its preprocessing.
                  evaluate:
                    type: boolean
                    description: Whether to score the model. If unset, it is scored if the source has labels for patients that it has not seen. `true` refuses a source that has none, and `false` ignores all labels.
                  threshold:
                    maximum: 1
                    minimum: 0
                    type: number
                    description: "For a detector: the lowest probability of a finding. If unset, it is the model's own."
                  falsePositivesPerScan:
                    type: number
                    description: "For a detector, in place of `threshold`: use the model's threshold for this many false findings per scan."
                    minimum: 0
                    exclusiveMinimum: true
                  writers:
                    maxItems: 16
                    type: array
                    description: 'Further output writers, as `hilum predict --write` takes them: `dicom`, `heat-maps`, or the name of a plug-in.'
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  send:
                    maxLength: 80
                    pattern: ^dicomweb://[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    description: A DICOMweb server to [send the DICOM results to](pacs.md#runs-that-read-and-send), as `dicomweb://NAME`. It implies the writer `dicom`.
              training:
                type: object
                description: How each network is trained.
                properties:
                  epochs:
                    minimum: 1
                    type: integer
                    description: "Number of epochs. Each ends with a validation, and the best epoch's weights are kept. A detector keeps a later epoch if the difference is within noise. Default: 40."
                  stepsPerEpoch:
                    minimum: 1
                    type: integer
                    description: 'Number of optimiser steps in an epoch. Default: 1000.'
                  batchSize:
                    minimum: 1
                    type: integer
                    description: 'Number of samples in a step, summed over all processes. Default: 16.'
                  patience:
                    minimum: 1
                    type: integer
                    description: 'Early stopping: end the training after this many epochs without a better validation score.'
                  optimiser:
                    enum:
                    - sgd
                    - adamw
                    type: string
                    description: 'SGD with Nesterov momentum, or AdamW. Default: "sgd".'
                  learningRates:
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: "Peak learning rate. Several values make a learning-rate sweep, decided on each fold's validation patients. Default: [0.01]."
                    items:
                      type: number
                      minimum: 0
                      exclusiveMinimum: true
                  trialEpochs:
                    minimum: 1
                    type: integer
                    description: Shortens a sweep. Each learning rate gets a trial, which runs the full schedule compressed into this many epochs. Only the best then trains for `epochs`.
                  warmupSteps:
                    minimum: 0
                    type: integer
                    description: 'Number of steps over which the learning rate rises to its peak. Cosine decay then takes it to zero. Default: 500.'
                  momentum:
                    type: number
                    description: "Nesterov momentum, or AdamW's first beta. Default: 0.9."
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1
                    exclusiveMaximum: true
                  weightDecay:
                    minimum: 0
                    type: number
                    description: 'Weight decay, applied to all weights. Default: 0.0001.'
                  maxGradientNorm:
                    type: number
                    description: 'Gradient clipping: larger gradients are scaled down to this norm. Default: 5.0.'
                    minimum: 0
                    exclusiveMinimum: true
                  precision:
                    enum:
                    - mixed
                    - fastest
                    - full
                    type: string
                    description: '`mixed` uses bfloat16 or float16 on GPUs with tensor cores, and float32 elsewhere. `fastest` also uses bfloat16 on CPUs that support it. `full` always uses float32. Default: "mixed".'
                  seed:
                    minimum: 0
                    type: integer
                    description: 'Random seed for weight initialisation and the training samples. Default: 0.'
                    maximum: 2147483648
                    exclusiveMaximum: true
              promotion:
                required:
                - name
                type: object
                description: "The promotion gate: compares the run's model with the current model of a stable name, and gives it the name if it passes."
                properties:
                  name:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    description: The stable name that the model takes over if it passes. If the name has no model yet, only `minScore` applies, and a `startFrom` of this name is ignored.
                  minGain:
                    maximum: 1
                    minimum: -1
                    type: number
                    description: 'The gain over the current model, in CPM, accuracy or Dice, must be above this. `-0.02` accepts a model that is worse by less than 0.02. Default: 0.'
                  judgeBy:
                    enum:
                    - interval
                    - difference
                    type: string
                    description: "What must be above `minGain`: the gain's whole paired 95% confidence interval, or only the measured difference, which can pass by chance. Default: \"interval\"."
                  minPatients:
                    minimum: 1
                    type: integer
                    description: 'Minimum number of test patients that neither model has seen; for detection, only those with nodules count. `judgeBy: interval` always needs at least 10. Default: 10.'
                  minScore:
                    maximum: 1
                    minimum: 0
                    type: number
                    description: "Minimum test score of the run's own model. Default: 0."
              resources:
                type: object
                description: The hardware that a run uses. Changing these settings repeats no finished work.
                properties:
                  device:
                    enum:
                    - gpu
                    - cpu
                    type: string
                    description: '`gpu` gives each training process one GPU, and fails if there are too few. Default: "gpu".'
                  processes:
                    maximum: 64
                    minimum: 1
                    type: integer
                    description: 'Number of data-parallel training processes on each node, started by torchrun. Default: 2.'
                  nodes:
                    maximum: 64
                    minimum: 1
                    type: integer
                    description: 'Number of nodes (pods) that each training runs on. `hilum run` always uses one machine. Default: 1.'
                  gradientAccumulation:
                    minimum: 1
                    type: integer
                    description: 'Number of forward and backward passes that each process splits its part of a batch into. Raise it to use less memory. Default: 1.'
                  loaderWorkers:
                    minimum: 0
                    type: integer
                    description: 'Number of data loader worker processes for each training process. Default: 4.'
                  preprocessShards:
                    maximum: 1000
                    minimum: 1
                    type: integer
                    description: 'Number of parallel shards for preprocessing. `hilum run` runs one shard per core at a time. Default: 8.'
                  predictShards:
                    maximum: 1000
                    minimum: 1
                    type: integer
                    description: 'Number of parallel shards for applying an existing model. If `device` is `gpu`, each takes one GPU, and `hilum run` runs one at a time. Default: 2.'
                  checkpointIntervalS:
                    type: number
                    description: 'Time between checkpoints. One is also written on SIGTERM and after each epoch. Default: 300.'
                    minimum: 0
                    exclusiveMinimum: true
                  tileMegavoxels:
                    type: number
                    description: 'Size of the tiles in which a detector searches a whole scan, in millions of voxels. It affects memory use, not results. Default: 64.'
                    minimum: 0
                    exclusiveMinimum: true
                  stallTimeoutS:
                    type: number
                    description: 'A step that logs nothing for this long is ended as Stalled. Default: 1800.'
                    minimum: 0
                    exclusiveMinimum: true
                  maxParallelSteps:
                    maximum: 100
                    minimum: 1
                    type: integer
                    description: 'Maximum number of Jobs that a run has at once. `hilum run` takes one step at a time. Default: 10.'
                  retries:
                    maximum: 20
                    minimum: 0
                    type: integer
                    description: 'How many times the controller retries a step after an error of unknown cause. Default: 2.'
                  steps:
                    type: object
                    description: Resource requests of the pods of each kind of step. Unset values come from the Helm chart.
                    properties:
                      index:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      check:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      preprocess:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      mask:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      train:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      detect:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      segment:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      features:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      explain:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      review:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      fuse:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      ensemble:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      predict:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      measure:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      collect:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      deliver:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      evaluate:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
                      promote:
                        type: object
                        properties:
                          cpus:
                            minimum: 0.01
                            type: number
                            description: CPU limit in cores, which also sets the number of threads.
                          reservedCpus:
                            minimum: 0.001
                            type: number
                            description: 'CPU request: the cores that the scheduler reserves, if fewer than `cpus`.'
                          memoryGib:
                            minimum: 0.01
                            type: number
                            description: Memory request and limit.
                          scratchGib:
                            minimum: 0.001
                            type: number
                            description: Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold.
              placement:
                type: object
                description: Where all pods go, on top of the chart's own placement. `hilum run` ignores it.
                properties:
                  nodeSelector:
                    type: object
                    description: Labels that a node must have.
                    additionalProperties:
                      type: string
                  tolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The taint's key.
                        operator:
                          enum:
                          - Equal
                          - Exists
                          type: string
                          description: 'Whether the taint must have `value`. Default: "Equal".'
                        value:
                          type: string
                          description: The taint's value.
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                          description: The effect to tolerate. Unset means all.
                        tolerationSeconds:
                          type: integer
                          description: How long to stay on a node with a NoExecute taint.
                  runtimeClassName:
                    type: string
                    description: The pods' RuntimeClass, such as `nvidia`.
                  priorityClassName:
                    minLength: 1
                    type: string
                    description: The pods' PriorityClass.
                  queue:
                    minLength: 1
                    type: string
                    description: A Kueue LocalQueue. Jobs then wait, suspended, until Kueue admits them.
              gpuPlacement:
                type: object
                description: Added to `placement` for the pods that use GPUs.
                properties:
                  nodeSelector:
                    type: object
                    description: Labels that a node must have.
                    additionalProperties:
                      type: string
                  tolerations:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The taint's key.
                        operator:
                          enum:
                          - Equal
                          - Exists
                          type: string
                          description: 'Whether the taint must have `value`. Default: "Equal".'
                        value:
                          type: string
                          description: The taint's value.
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                          description: The effect to tolerate. Unset means all.
                        tolerationSeconds:
                          type: integer
                          description: How long to stay on a node with a NoExecute taint.
                  runtimeClassName:
                    type: string
                    description: The pods' RuntimeClass, such as `nvidia`.
                  priorityClassName:
                    minLength: 1
                    type: string
                    description: The pods' PriorityClass.
                  queue:
                    minLength: 1
                    type: string
                    description: A Kueue LocalQueue. Jobs then wait, suspended, until Kueue admits them.
              suspend:
                type: boolean
                description: 'Pause the run: the controller removes its Jobs, whose trainings save a checkpoint. Unset it to resume. Default: false.'
              retry:
                minimum: 0
                type: integer
                description: 'Increase this number to make the controller retry the failed steps, from their checkpoints. Default: 0.'
            x-kubernetes-validations:
            - rule: has(self.data) == has(oldSelf.data) && (!has(self.data) || self.data == oldSelf.data)
              message: 'data cannot change. Create another run: finished steps are cached.'
            - rule: has(self.split) == has(oldSelf.split) && (!has(self.split) || self.split == oldSelf.split)
              message: 'split cannot change. Create another run: finished steps are cached.'
            - rule: has(self.detection) == has(oldSelf.detection) && (!has(self.detection) || self.detection == oldSelf.detection)
              message: 'detection cannot change. Create another run: finished steps are cached.'
            - rule: has(self.segmentation) == has(oldSelf.segmentation) && (!has(self.segmentation) || self.segmentation == oldSelf.segmentation)
              message: 'segmentation cannot change. Create another run: finished steps are cached.'
            - rule: has(self.prediction) == has(oldSelf.prediction) && (!has(self.prediction) || self.prediction == oldSelf.prediction)
              message: 'prediction cannot change. Create another run: finished steps are cached.'
            - rule: has(self.training) == has(oldSelf.training) && (!has(self.training) || self.training == oldSelf.training)
              message: 'training cannot change. Create another run: finished steps are cached.'
            - rule: has(self.promotion) == has(oldSelf.promotion) && (!has(self.promotion) || self.promotion == oldSelf.promotion)
              message: 'promotion cannot change. Create another run: finished steps are cached.'
            - rule: '[has(self.detection), has(self.segmentation), has(self.classification), has(self.prediction)].exists_one(is_set, is_set)'
              message: set exactly one of detection, segmentation, classification, prediction
            - rule: '!has(self.prediction) || !has(self.split)'
              message: a run with prediction trains nothing; remove split
            - rule: '!has(self.prediction) || !has(self.training)'
              message: a run with prediction trains nothing; remove training
            - rule: '!has(self.prediction) || !has(self.promotion)'
              message: a run with prediction trains nothing; remove promotion
            - rule: has(self.prediction) || !has(self.data.query)
              message: only a prediction run reads a server; to train, use `hilum import` first
            - rule: self.?training.?batchSize.orValue(16) % (self.?resources.?processes.orValue(2) * self.?resources.?nodes.orValue(1) * self.?resources.?gradientAccumulation.orValue(1)) == 0
              message: training.batchSize must be a multiple of nodes × processes × gradientAccumulation
            description: What to train or apply, and with what.
          status:
            required:
            - phase
            - observedGeneration
            - conditions
            type: object
            properties:
              phase:
                enum:
                - Running
                - Waiting
                - AwaitingReview
                - Suspended
                - Complete
                - Failed
                - Stopped
                - Lost
                type: string
                description: Running, Waiting, AwaitingReview, Suspended, Complete or Failed.
              observedGeneration:
                type: integer
                description: The generation of the spec that this status is for.
              conditions:
                type: array
                description: For `kubectl wait`.
                items:
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                  properties:
                    type:
                      type: string
                      description: Complete, Failed, Suspended or AwaitingReview; or Ready, Reconciling or Stalled.
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      type: string
                      description: Whether it holds.
                    reason:
                      type: string
                      description: One word for why.
                    message:
                      type: string
                      description: What happened, and what to change.
                    lastTransitionTime:
                      type: string
                      description: When its status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that it was set for.
              reason:
                type: string
                description: One word for what is wrong.
              message:
                type: string
                description: What happened, and what to change.
              id:
                type: string
                description: NAME/ID names this run in the store.
              currentStep:
                type: string
                description: The first training that is under way, or else the first step.
              progress:
                type: string
                description: Steps that are done, of all steps.
              trained:
                type: string
                description: The share of the current training that is done, in percent.
              timeLeft:
                type: string
                description: An estimate of the time until the current training ends.
              score:
                type: string
                description: The headline score, or `none` if a run that trains nothing had nothing to score.
              caveat:
                type: string
                description: What to keep in mind about the score.
              noIntervalReason:
                type: string
                description: Why the score has no 95% interval.
              model:
                type: string
                description: URI of the final model.
              report:
                type: string
                description: URI of the report.
              review:
                type: string
                description: URI of the page of heat maps.
              predictions:
                type: string
                description: URI of the folder that a run that trains nothing wrote.
              dicom:
                type: string
                description: URI of the folder of its DICOM results.
              remark:
                type: string
                description: How many of its scans have a result, which are scored, and what was fetched and sent.
              promotion:
                required:
                - name
                - outcome
                - reason
                - message
                type: object
                description: The promotion gate's decision.
                properties:
                  name:
                    type: string
                    description: The stable name.
                  outcome:
                    enum:
                    - Promoted
                    - Kept
                    type: string
                    description: Whether this run moved the name to its model.
                  reason:
                    enum:
                    - FirstModel
                    - GatePassed
                    - GateFailed
                    - LowScore
                    - TooFewPatients
                    - PartialRun
                    - SameModel
                    - RolledBack
                    - NameMoved
                    type: string
                    description: One word for why.
                  message:
                    type: string
                    description: Why, with the figures.
                  gain:
                    type: number
                    description: The new model's score minus the current one's, on the patients that neither has seen.
                  interval:
                    type: array
                    description: The bounds of the gain's paired 95% confidence interval.
                    items:
                      type: number
              results:
                type: array
                description: Each model's scores on the test patients.
                items:
                  required:
                  - name
                  - scores
                  - score
                  type: object
                  properties:
                    name:
                      type: string
                      description: As in the spec, or `ensemble`.
                    final:
                      type: boolean
                      description: "Whether this is the run's own model. Default: false."
                    scores:
                      type: object
                      description: Those of cpm, accuracy, sensitivity, specificity and dice that it has.
                      additionalProperties:
                        type: number
                    score:
                      type: number
                      description: "The task's main test score: CPM, accuracy or Dice."
                    interval:
                      type: array
                      description: The bounds of the score's 95% confidence interval, if there are enough test patients.
                      items:
                        type: number
                    froc:
                      type: object
                      description: Sensitivity by false positives per scan.
                      additionalProperties:
                        type: number
              usage:
                type: object
                description: What the run has used and achieved so far, which the controller exports as metrics.
                properties:
                  steps:
                    type: object
                    description: How many steps are in each state.
                    additionalProperties:
                      type: integer
                  gpus:
                    type: integer
                    description: 'GPUs that its running Jobs hold. Default: 0.'
                  asOf:
                    type: string
                    description: When `steps` or `gpus` last changed.
                  gpuSeconds:
                    type: number
                    description: 'GPU time used until `asOf`. Default: 0.'
                  waitSeconds:
                    type: number
                    description: 'Time that Jobs had no running pod, until `asOf`. Default: 0.'
                  ended:
                    type: string
                    description: When the run completed or failed.
                  stepSeconds:
                    type: object
                    description: Time that finished steps took, by kind.
                    additionalProperties:
                      type: integer
                  retries:
                    type: integer
                    description: 'Steps tried again after a failure. Default: 0.'
                  disruptions:
                    type: integer
                    description: 'Evictions, preemptions and lost nodes. Default: 0.'
                  cacheHits:
                    type: integer
                    description: 'Steps that earlier runs had done. Default: 0.'
                  scans:
                    type: object
                    description: How many scans were accepted and refused.
                    additionalProperties:
                      type: integer
                  validationScores:
                    type: object
                    description: Each model's best validation score so far, averaged over folds.
                    additionalProperties:
                      type: number
              steps:
                type: array
                description: At most 50, failed and running ones before others. `hilum status` lists all.
                items:
                  required:
                  - name
                  - state
                  type: object
                  properties:
                    name:
                      type: string
                      description: As in `hilum logs --step`.
                    state:
                      enum:
                      - Pending
                      - Waiting
                      - Running
                      - Done
                      - Failed
                      type: string
                      description: Waiting means that it has a Job and no running pod.
                    cached:
                      type: boolean
                      description: 'Whether an earlier run had done it. Default: false.'
                    reason:
                      type: string
                      description: One word for what is wrong.
                    message:
                      type: string
                      description: What happened, and what to change.
                    progress:
                      type: string
                      description: What it last reported.
                    failures:
                      type: integer
                      description: 'Attempts that cost a retry. Default: 0.'
            description: How far the run has come.
            default:
              phase: Waiting
              observedGeneration: 0
              conditions: []
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')
          message: the name must have at most 63 characters, and no dots
{{- end }}
