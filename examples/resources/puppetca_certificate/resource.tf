variable "machine_uuid" {
  description = "Such as a VM's smbios_uuid. The machine's csr_attributes.yaml gives it as pp_uuid."
  type        = string
}

resource "puppetca_certificate" "web" {
  name    = "web1.example.com"
  usedby  = var.machine_uuid
  sign    = true
  timeout = "10m"

  expected_extensions = {
    pp_uuid = var.machine_uuid
  }
}
